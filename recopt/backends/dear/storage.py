"""A fitted DEAR as one safetensors file: tensors, and JSON in its header. Nothing is pickled."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from recopt.backends.dear.mechanism import Mechanism
from recopt.backends.dear.settings import Training
from recopt.backends.heuristics.coordinates import Coordinates
from recopt.errors import DataError, SpecError, UnsupportedError
from recopt.files import replacing

FORMAT = "recopt.dear"
VERSION = 1
_COORDINATES = ("owner", "level", "origin", "scale")


def write(path: Path, mechanism: Mechanism, header: dict[str, Any]) -> None:
    """Save a mechanism with the entries of `header`. The file appears whole or not at all."""
    tensors = {
        name: each.cpu().contiguous() for name, each in mechanism.networks.state_dict().items()
    }
    tensors |= {name: torch.tensor(getattr(mechanism.coordinates, name)) for name in _COORDINATES}
    learned = {"sets": mechanism.sets, "training": asdict(mechanism.training)}
    text = json.dumps({"version": VERSION, **header, **learned}, default=str)
    content = _safetensors().save(tensors, metadata={FORMAT: text})
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    except SpecError as error:
        raise DataError(f"{str(path)!r} cannot be written: {error}") from error
    except OSError as error:
        raise DataError(f"{str(path)!r} cannot be written: {error.strerror}.") from error


def read(path: Path, device: Any) -> tuple[Mechanism, dict[str, Any]]:
    """The mechanism in a file, on `device`, and the file's header."""
    _safetensors()  # raises a clear error if it is not installed
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path.expanduser(), framework="pt") as file:
            header = json.loads(file.metadata()[FORMAT])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["version"] == VERSION:
            return _mechanism(header, tensors, device), header
    except OSError as error:
        raise DataError(f"{str(path)!r} cannot be read: {error}.") from error
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from error
    raise DataError(
        f"{str(path)!r} has format version {header['version']!r}, and this recopt reads version "
        f"{VERSION}. Upgrade recopt, or fit again."
    )


def damaged(path: Path, error: Exception) -> DataError:
    return DataError(
        f"{str(path)!r} is damaged, or was not written by DEAR.save ({str(error)[:120]}). "
        "Fit and save again."
    )


def _mechanism(header: dict[str, Any], tensors: dict[str, torch.Tensor], device: Any) -> Mechanism:
    if not all(torch.isfinite(each).all() for each in tensors.values()):
        raise ValueError("it holds numbers that are not finite")
    coordinates = Coordinates(*(np.array(tensors.pop(name).tolist()) for name in _COORDINATES))
    stored = header["training"]
    # Sizes come from the tensors, so a wrong header cannot ask for more memory than the file holds.
    encoder, decoder = (
        tuple(tensors[f"{part}.weights.{k}"].shape[2] for k in range(len(stored[part])))
        for part in ("encoder", "decoder")
    )
    training = Training(
        loss=stored["loss"],
        encoder=encoder,
        decoder=decoder,
        latent=tensors["used"].shape[2] if stored["latent"] else stored["latent"],
        steps=stored["steps"],
        learning_rate=stored["learning_rate"],
    )
    sets = tuple(tuple(map(int, header["sets"][k])) for k in range(len(tensors["direct"])))
    mechanism = Mechanism.untrained(sets, coordinates, training, torch.Generator())
    mechanism.networks.load_state_dict(tensors)
    mechanism.networks.requires_grad_(False).to(device)
    return mechanism


def _safetensors() -> Any:
    try:
        import safetensors.torch
    except ImportError as error:
        raise UnsupportedError(
            "Saving and loading a DEAR needs safetensors. Install it with: pip install safetensors"
        ) from error
    return safetensors.torch
