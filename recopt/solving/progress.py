"""A progress bar that appears only where someone is watching and the work is long."""

import sys
import warnings

_DELAY_SECONDS = 2.0


class Progress:
    """Counts rows. A row may pass several backends, so a batch's count is capped until it ends."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self._bar = None
        self._earlier_batches = 0  # these three count rows
        self._batch_size = 0
        self._done_in_batch = 0
        if shown or (shown is None and _is_watched()):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # tqdm warns in notebooks that lack widgets
                from tqdm.auto import tqdm

            delay = 0 if shown else _DELAY_SECONDS
            self._bar = tqdm(total=total, unit="row", delay=delay, leave=False)

    def begin_batch(self, rows: int) -> None:
        self._earlier_batches += self._batch_size
        self._batch_size = rows
        self._done_in_batch = 0
        self.advance(0)

    def advance(self, rows: int) -> None:
        self._done_in_batch = min(self._done_in_batch + rows, self._batch_size)
        if self._bar is not None:
            self._bar.update(self._earlier_batches + self._done_in_batch - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
