"""A torch module as a classifier with the classes 0, 1, ..., or as a regressor."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import scipy.sparse
from scipy.special import expit, softmax

from recopt.errors import SpecError, UnsupportedError
from recopt.numerics import Floats
from recopt.spec.arguments import checked_choice
from recopt.storage.pickling import stored

_MODE_LOCK = threading.RLock()


def import_torch(needed_by: str = "TorchModel") -> Any:
    try:
        import torch
    except ImportError as error:
        raise UnsupportedError(
            f"{needed_by} needs PyTorch. Install it with: pip install torch "
            '(or, in a clone of recopt: pip install ".[torch]")'
        ) from error
    return torch


@stored
class TorchModel:
    """A torch module as a model. It predicts the most probable class, and of equals the first.

    Parameters
    ----------
    module
        Maps a float tensor of rows to one value a row, for class 1, or to one for each class. It
        is run in eval mode, and left in the mode it came in.
    output
        ``"logit"``, ``"probability"`` or, for a regressor, ``"score"``: what the module returns.
    preprocess
        A fitted scikit-learn transformer from the problem's columns to the module's input.
    """

    def __init__(
        self,
        module: Any,
        *,
        output: Literal["logit", "probability", "score"],
        preprocess: Any = None,
    ) -> None:
        if not isinstance(module, import_torch().nn.Module):
            raise SpecError(f"TorchModel takes a torch.nn.Module, not {type(module).__name__}.")
        if preprocess is not None and not hasattr(preprocess, "transform"):
            raise SpecError(f"preprocess must be a fitted transformer, not {preprocess!r}.")
        self.module = module
        self.output = checked_choice(output, ("logit", "probability", "score"), "output")
        self.preprocess = preprocess
        self.classes_ = np.arange(0 if output == "score" else 2)

    def __repr__(self) -> str:
        return f"TorchModel({type(self.module).__name__}, output={self.output!r})"

    @property
    def dtype(self) -> Any:
        return self._like().dtype

    def outputs(self, X: Any) -> Floats:
        """Rows by outputs: what the module returns."""
        torch, like = import_torch(), self._like()
        inputs = X if self.preprocess is None else self.preprocess.transform(X)
        inputs = np.array(inputs.toarray() if scipy.sparse.issparse(inputs) else inputs, np.float64)
        with self.evaluating(), torch.no_grad():
            outputs = self.module(torch.as_tensor(inputs).to(like.device, like.dtype))
        return outputs.cpu().double().numpy().reshape(len(inputs), -1)

    def predict_proba(self, X: Any) -> Floats:
        values = self.outputs(X)
        if self.output == "score":
            raise UnsupportedError("A module with output='score' has no probabilities.")
        if self.output == "probability" and ((values < 0) | (values > 1))[:, -1].any():
            raise SpecError("The module's outputs are not all from 0 to 1. Pass output='logit'.")
        if values.shape[1] > 2:
            return softmax(values, axis=1) if self.output == "logit" else values
        if self.output == "logit":
            ones = expit(values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0])
        else:
            ones = values[:, -1]
        return np.column_stack([1 - ones, ones])

    def predict(self, X: Any) -> Any:
        if self.output == "score":
            return self.outputs(X).ravel()
        return self.predict_proba(X).argmax(axis=1)

    def may_end_squashed(self) -> bool:
        """False if the last thing that the module computes is known to be a linear layer."""
        torch = import_torch()
        root = torch.nn.Sequential(self.module)
        try:
            with self.evaluating():
                nodes = list(torch.fx.Tracer().trace(root).nodes)
        except Exception:
            return True
        for node in reversed(nodes):
            is_layer = node.op == "call_module"
            operation = type(root.get_submodule(node.target)) if is_layer else node.target
            name = getattr(operation, "__name__", str(operation)).lower()
            if any(word in name for word in ("sigmoid", "softmax", "expit")):
                return True
            if name == "linear":
                return False
        return True

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Hold the module in eval mode."""
        with _MODE_LOCK:
            training = [part for part in self.module.modules() if part.training]
            for part in training:
                part.training = False
            try:
                yield
            finally:
                for part in training:
                    part.training = True

    def _like(self) -> Any:
        return next(self.module.parameters(), import_torch().zeros(()))
