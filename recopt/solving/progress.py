"""A progress bar that appears only where someone is watching and the work is long."""

import sys
import warnings

_DELAY = 2.0


class Progress:
    """Counts rows. A row may pass several backends, so a batch's count is capped until it ends."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self._bar, self._done, self._batch, self._within = None, 0, 0, 0
        if shown or (shown is None and _is_watched()):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # tqdm warns in notebooks that lack widgets
                from tqdm.auto import tqdm

            self._bar = tqdm(total=total, unit="row", delay=0 if shown else _DELAY, leave=False)

    def begin_batch(self, rows: int) -> None:
        self._done, self._batch, self._within = self._done + self._batch, rows, 0
        self.advance(0)

    def advance(self, rows: int) -> None:
        self._within = min(self._within + rows, self._batch)
        if self._bar is not None:
            self._bar.update(self._done + self._within - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
