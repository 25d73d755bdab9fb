"""A torch module as a classifier with classes 0 and 1."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import scipy.sparse
from scipy.special import expit

from recopt.errors import SpecError, UnsupportedError
from recopt.space.numbers import Floats, Ints
from recopt.spec.arguments import checked_choice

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


class TorchModel:
    """A torch module that scores class 1. It predicts 1 above a probability of 0.5.

    Parameters
    ----------
    module
        Maps a float tensor of rows to one value a row, or to two: one for each class. It is run
        in eval mode, and left in the mode it came in.
    output
        ``"logit"`` or ``"probability"``: what the module returns.
    preprocess
        A fitted scikit-learn transformer from the problem's columns to the module's input.
    """

    def __init__(
        self, module: Any, *, output: Literal["logit", "probability"], preprocess: Any = None
    ) -> None:
        if not isinstance(module, import_torch().nn.Module):
            raise SpecError(f"TorchModel takes a torch.nn.Module, not {type(module).__name__}.")
        if preprocess is not None and not hasattr(preprocess, "transform"):
            raise SpecError(f"preprocess must be a fitted transformer, not {preprocess!r}.")
        self.module = module
        self.output = checked_choice(output, ("logit", "probability"), "output")
        self.preprocess = preprocess
        self.classes_ = np.array([0, 1])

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
        if values.shape[1] > 2:
            raise UnsupportedError(f"The module is multiclass: it has {values.shape[1]} outputs.")
        if self.output == "logit":
            ones = expit(values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0])
        else:
            ones = values[:, -1]
        if ((ones < 0) | (ones > 1)).any():
            raise SpecError("The module's outputs are not all from 0 to 1. Pass output='logit'.")
        return np.column_stack([1 - ones, ones])

    def predict(self, X: Any) -> Ints:
        return (self.predict_proba(X)[:, 1] > 0.5).astype(np.int64)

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
