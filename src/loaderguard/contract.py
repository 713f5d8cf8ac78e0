"""What a target promises. The checkers hold it to this and to nothing more."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Contract:
    ordered: bool = True
    """Unless shuffled, a map-style dataset's samples arrive in index order."""
    independent_iterators: bool = False
    """Without persistent workers, two live iterators each give a whole epoch."""
    survives_signals: bool = False
    """Workers outlast a Ctrl-C that the program handles, and die with it, quietly and at once."""
    quiet_on_interrupt: bool = False
    """Ctrl-C prints no traceback but the program's own."""
    skips_failures: bool = False
    """A sample that raises is left out, by design, and the epoch goes on."""
    reuses_batches: bool = False
    """A batch is valid only until the next is asked for."""
    read_ahead: int = 1000
    """The most batches that it reads ahead of the consumer."""
    stall_after: float = 2.5
    """Seconds asleep between two reads or batches, with nothing to wait for, that are a stall."""
    wait_per_worker: float = 0.0
    """The longest bounded wait for one worker. The deadline for a hang stays above the sum."""
    linger: float = 7.0
    """Seconds that its threads and processes may take to notice that nobody needs them."""
    pads_last_batch: bool = False
    """A short last batch is filled up with repeats of earlier samples."""
    interruptible_start: bool = False
    """Ctrl-C, or `close()` from another thread, leaves nothing even while workers are starting."""
    endless: bool = False
    """The stream repeats the dataset without end."""
    grace: float = 0.0
    """Seconds that a shutdown gives a worker process to finish its read and close its stream."""
    keeps_views: bool = False
    """Tensors that are views of one storage still are when they come from a worker process."""
    writable_arrays: bool = False
    """Arrays from a worker process are writable, even where the dataset's own were not."""
    batched_reads: bool = False
    """A dataset that has `__getitems__` is read through it."""
    rounds_to_float32: bool = False
    """Numbers are cast to float32 by design, whatever their dtype."""
    keeps_dtypes: bool = False
    """Samples that agree in their dtype are batched in that dtype."""
    pytorch_sampling: bool = False
    """Any iterable is a `sampler` or `batch_sampler`, and `batch_size=None` gives bare samples."""
    continues_after_break: bool = False
    """A new `iter()` goes on with an unfinished epoch, exactly where that was left."""
    needs_workers: bool = False
    """It takes at least one worker."""
    one_shot: bool = False
    """It is good for one epoch, and is built anew for the next."""
    ends_loudly: bool = False
    """A closed loader raises, as does an iterator that `close()` or a newer one has cut short."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(field.default, bool):
                if not isinstance(value, bool):
                    raise TypeError(f"{field.name} must be True or False, not {value!r}")
            elif type(value) not in (int, type(field.default)) or not 0 <= value < math.inf:
                raise ValueError(f"{field.name} must be a number from 0 up, not {value!r}")

    def deadline(self, num_workers: int) -> float:
        """Seconds without progress that count as a hang when no deadlock can be proved."""
        return max(10.0, self.stall_after * 2, self.wait_per_worker * num_workers + 3)
