"""What CatBoost tells only by writing a file: its trees, and the hash of a label."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from catboost import CatBoostRegressor, Pool

from recopt.models.readers.parsed import UnreadableError


def exported(model: Any, pool: Any = None) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        return json.loads(path.read_bytes())


class Hashes:
    """The library's hashes of labels, as signed 32-bit numbers. A model keeps only these."""

    def __init__(self) -> None:
        self._known: dict[str | None, int | None] = {None: None}
        self._carrier: Any = None

    def __call__(self, labels: Iterable[Any]) -> list[int | None]:
        """None stands for a label that CatBoost does not take."""
        texts = [_text(label) for label in labels]
        if new := list(set(texts) - self._known.keys()):
            self._known |= self._asked(new)
        return [self._known[text] for text in texts]

    def _asked(self, texts: list[Any]) -> dict[str | None, int | None]:
        if self._carrier is None:  # any export lists its pool's hashes, and a small one is quick
            quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
            self._carrier = CatBoostRegressor(iterations=1, depth=1, **quiet)
            self._carrier.fit([["a"], ["b"]], [0, 1], cat_features=[0])
        pool = Pool([[text] for text in texts], cat_features=[0], thread_count=1)
        listed = exported(self._carrier, pool)["features_info"]["cat_features_hash"]
        found = {each["value"]: int(np.uint32(each["hash"]).view(np.int32)) for each in listed}
        # Of two labels with one hash, only one is listed.
        rest = [text for text in texts if text not in found]
        if len(rest) == len(texts):
            raise UnreadableError(f"CatBoost gives no hash for the category {rest[0]!r}")
        return found | (self._asked(rest) if rest else {})


def _text(label: Any) -> str | None:
    """A whole float counts as an integer, since a missing value beside it may have made it one."""
    if isinstance(label, str | bytes):
        return label if isinstance(label, str) else label.decode()
    return str(int(label)) if isinstance(label, int | float) and label % 1 == 0 else None
