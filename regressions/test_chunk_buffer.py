"""Teardown and reset hang once the buffer is full.

In libtorch's `ChunkDataset`, preloader threads read whole chunks into a batch buffer and block at
its cache limit. The destructor and `reset()` both joined them without first stopping the buffer:
they hang with no read at all and after a partial read. Any producer that blocks on a full
queue can do the same, so each case is also run on a plain map-style dataset.
"""

from loaderguard.findings import Kind
from loaderguard.loader.chunks import ChunkDataset
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.threads import ThreadPool
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    THREADS,
    WORKERS,
    Clue,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Close,
    Collect,
    DropLoader,
    Exit,
    Fill,
    Finish,
    Iter,
    Next,
    Reset,
)

TEARDOWN = [Break(), DropLoader(), Collect()]
CASES = {
    "teardown-with-no-read": [Iter(), Fill(), *TEARDOWN],
    "teardown-after-partial-read": [Iter(), Next(2), Fill(), *TEARDOWN],
    "reset-with-no-read": [Iter(), Fill(), Reset(), Finish()],
    "reset-after-partial-read": [Iter(), Next(2), Fill(), Reset(), Finish()],
    "close-after-partial-read": [Iter(), Next(2), Fill(), Close()],
}

# Upstream's case: each chunk is larger than the cache.
CHUNK_OPTIONS = Options(batch_size=5, num_workers=2, buffer_size=10)
CHUNKS = Dataset(200, "chunks", piece_size=25)

SCENARIOS = [
    *(Scenario(f"chunks-{name}", steps, CHUNK_OPTIONS, CHUNKS) for name, steps in CASES.items()),
    *(
        scenario
        for name, steps in CASES.items()
        for scenario in Scenario(name, steps, Options(batch_size=5), Dataset(750)).across(
            NO_WORKERS, WORKERS
        )
    ),
    # A batch that fills a pipe blocks a worker process just as a full queue blocks a thread.
    *Scenario(
        "teardown-with-large-batches",
        CASES["teardown-after-partial-read"],
        Options(batch_size=2),
        Dataset(120, array_bytes=1 << 19),
    ).across(WORKERS, THREADS),
]


def join_preloaders(dataset: ChunkDataset) -> None:
    for thread in dataset._epoch.part.threads if dataset._epoch else ():
        thread.join()


class DestructorJoinsFirst(ChunkDataset):
    def __del__(self) -> None:
        join_preloaders(self)


class ResetJoinsFirst(ChunkDataset):
    def reset(self) -> None:
        join_preloaders(self)
        super().reset()


class PoolThatJoinsFirst(ThreadPool):
    def halt(self) -> None:
        for thread in self.threads:
            thread.join()
        super().halt()


class JoinsBlockedThreads(DataLoader):
    parts = Parts(thread_pool=PoolThatJoinsFirst)


regression = Regression(
    name="chunk_buffer",
    family=Family.TEARDOWN,
    title="Teardown or reset hangs on producers that are blocked by a full buffer",
    link="https://github.com/pytorch/pytorch/pull/17409",
    scenarios=SCENARIOS,
    variants=[
        Variant(DestructorJoinsFirst, "chunks-teardown-with-no-read", Kind.HANG, DropLoader),
        Variant(ResetJoinsFirst, "chunks-reset-after-partial-read", Kind.HANG, Reset),
        Variant(JoinsBlockedThreads, "teardown-with-no-read[no-workers]", Kind.HANG, Break),
    ],
    signs=[
        Sign(*HANGS, Break, Reset, Iter, DropLoader, Collect, Close, Exit),
        Sign.in_a_job(*HANGS, Clue.FULL_QUEUE),
    ],
    remedy="It first wakes every producer and closes its channel, and only then joins them.",
    shown_on=[
        Shown("torch 2.13.0", "chunks-teardown-after-partial-read", Kind.HANG, put_back=True)
    ],
)
