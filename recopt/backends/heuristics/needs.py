"""What the methods on torch need, checked without importing it."""

from importlib.util import find_spec
from typing import Any

from recopt.backends.heuristics.coordinates import too_wide
from recopt.errors import SpecError
from recopt.models.calling.torch_model import TorchModel, import_torch
from recopt.models.calling.wrappers import is_kind
from recopt.problem.compiled import Compiled
from recopt.problem.compiled_model import CompiledModel


def torch_obstacle(compiled: Compiled) -> str | None:
    """Why a method on torch cannot be used, if it cannot."""
    try:
        is_installed = find_spec("torch") is not None
    except (ImportError, ValueError):
        is_installed = False
    if not is_installed:
        return "it needs PyTorch (install it with: pip install torch safetensors)"
    return too_wide(compiled.space)


def gradient_obstacle(compiled: Compiled) -> str | None:
    """Why a method that follows the model's gradient cannot be used, if it cannot."""
    why = torch_obstacle(compiled)
    if why is not None:
        return why
    if has_gradient(compiled):
        return None
    lacking = [each.condition for each in compiled.models if not _has_gradient(each)]
    if not lacking:
        return "the policy has no model to take a gradient from"
    who = "" if lacking[0] == compiled.policy else f" of {lacking[0].title}"
    return (
        f"the model{who} has no gradient (a TorchModel has one, and so do scikit-learn's linear "
        "models and MLPClassifier; but not for a band, or for more than two classes)"
    )


def has_gradient(compiled: Compiled) -> bool:
    return bool(compiled.models) and all(map(_has_gradient, compiled.models))


def _has_gradient(model: CompiledModel) -> bool:
    estimator = model.scorer.model.parts.estimator
    if model.network is not None:
        return True
    if len(model.scorer.model.classes) != 2 or len(model.scorer.sides) > 1:
        return False
    is_dense = is_kind(estimator, "MLPClassifier", "LinearClassifierMixin")
    return is_dense or isinstance(estimator, TorchModel)


def checked_device(device: Any, needed_by: str) -> Any:
    """`device` as a torch device, once a tensor has been made on it."""
    torch = import_torch(needed_by)
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise SpecError(
            f"device={device!r} cannot be used ({str(error).splitlines()[0][:120]}). "
            "Pass device='cpu'; nothing needs a GPU."
        ) from error
    return torch.device(device)
