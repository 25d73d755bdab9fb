"""Torch modules that are a chain of Linear, ReLU, batch norm and dropout."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from recopt.models.calling.torch_model import TorchModel, import_torch
from recopt.models.readers.parsed import DenseModel, Layer, UnreadableError, composed
from recopt.models.readers.registry import register_reader
from recopt.models.structures.responses import (
    DOUBLE_EPSILON,
    SINGLE_EPSILON,
    logistic,
    number,
    softmax,
)
from recopt.numerics import Floats

_NO_EFFECT = {"identity", "dropout", "flatten", "squeeze", "view", "reshape", "contiguous", "float"}


def read_torch(model: TorchModel, inputs: Any) -> DenseModel:
    width = inputs.shape[1]
    factors: list[list[Layer]] = [[]]  # the affine maps between one ReLU and the next
    squashed = False
    for name, module in traced_layers(model):
        if name in _NO_EFFECT:
            continue
        if squashed or name not in ("linear", "batchnorm1d", "relu", "sigmoid", "softmax"):
            shown = name if module is None else type(module).__name__
            raise UnreadableError(f"the torch layer {shown} is not part of a Linear/ReLU stack")
        if name == "relu":
            factors[-1] = factors[-1] or [_unchanged(width)]
            factors.append([])
        elif name in ("sigmoid", "softmax"):
            squashed = True
        else:
            factors[-1] += [_linear(module)] if name == "linear" else _norm(module)
            width = len(factors[-1][-1][1])
    if squashed != (model.output == "probability"):
        raise UnreadableError(f"the torch module's last layer does not give a {model.output}")
    factors[-1] = factors[-1] or [_unchanged(width)]
    if width == 2:
        factors[-1].append((np.array([[-1.0], [1.0]]), np.zeros(1)))
    is_single = model.dtype != import_torch().float64
    epsilon = SINGLE_EPSILON if is_single and squashed else DOUBLE_EPSILON
    response = softmax(epsilon=epsilon) if width > 2 else logistic(epsilon=epsilon)
    response = number() if model.output == "score" else response
    layers = [reduce(composed, own) for own in factors]
    return DenseModel(layers, response, is_single, factors=factors)


def _unchanged(width: int) -> Layer:
    return np.eye(width), np.zeros(width)


def traced_layers(model: TorchModel) -> Iterator[tuple[str, Any]]:
    """The lower-case name of each operation in order, with its module if it is one."""
    torch = import_torch()
    root = torch.nn.Sequential(model.module)
    try:
        with model.evaluating():
            graph = torch.fx.Tracer().trace(root)
    except Exception as error:
        raise UnreadableError(f"the torch module cannot be traced ({error})") from error
    previous = None
    for node in graph.nodes:
        if node.op != "placeholder" and node.all_input_nodes != [previous]:
            raise UnreadableError(f"the torch module is not a plain chain at {node.name!r}")
        previous = node
        if node.op == "call_module":
            module = root.get_submodule(node.target)
            yield type(module).__name__.lower(), module
        elif node.op in ("call_function", "call_method"):
            name = getattr(node.target, "__name__", str(node.target)).rstrip("_")
            is_only_column = name == "getitem" and node.args[1] == (slice(None), 0)
            yield "identity" if is_only_column else name, None


def _doubles(tensor: Any, default: Any = None) -> Floats:
    return default if tensor is None else tensor.detach().cpu().double().numpy().copy()


def _linear(module: Any) -> Layer:
    return _doubles(module.weight).T, _doubles(module.bias, np.zeros(module.out_features))


def _norm(module: Any) -> list[Layer]:
    """Scaling and then shifting, which rounds no less than any order that torch may take."""
    if module.running_mean is None:
        raise UnreadableError("BatchNorm1d without running statistics depends on the whole batch")
    scale = _doubles(module.weight, 1.0) / np.sqrt(_doubles(module.running_var) + module.eps)
    shift = _doubles(module.bias, np.zeros(len(scale)))
    return [(np.diag(scale), -scale * _doubles(module.running_mean)), (np.eye(len(scale)), shift)]


register_reader(TorchModel, read_torch)
