"""After a job was killed, the next one trips over its shared memory.

Streaming keeps its state in named segments, and removes them in an exit hook. A program that a
signal ends runs no such hook. A name has to be removed at once, or by a process that outlives the
program, as Python's resource tracker does.
"""

import itertools
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import Family, Regression, Sign, Variant
from loaderguard.steps import Exit


class NamesItsSegment(DataLoader):
    numbers: ClassVar[Iterator[int]] = itertools.count()

    def __iter__(self) -> BatchIterator:
        iterator = super().__iter__()
        segment = Path(f"/dev/shm/loader_{os.getpid()}_{next(self.numbers)}")
        segment.write_bytes(bytes(8))
        weakref.finalize(iterator, segment.unlink, missing_ok=True)
        return iterator


regression = Regression(
    name="segment_outlives_run",
    family=Family.LEAK,
    title="Shared memory outlives a run that was interrupted",
    link="https://github.com/mosaicml/streaming/issues/781",
    scenarios=[],
    shares=[
        "parent_killed/sigterm-with-large-arrays[no-workers]",
        "parent_killed/sigterm-with-large-arrays[2-workers]",
        "ctrl_c/interrupt-with-large-batches",
    ],
    variants=[
        Variant(
            NamesItsSegment, "parent_killed/sigterm-with-large-arrays[no-workers]", Kind.LEAK, Exit
        )
    ],
    signs=[Sign(Rule.SHARED_MEMORY)],
    remedy="Its shared memory has no name, so the kernel frees it with the last descriptor.",
    why_not_shown="No built-in target has it, and MosaicML Streaming has not been tried.",
)
