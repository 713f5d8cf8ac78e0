"""`close()` hangs, every time.

Grain's thread prefetch joined its producer, and closed the upstream iterator only afterwards. A
producer that is blocked upstream never sees the stop, and only that second step would free it. The
analysis is the reporter's, so the cause is inferred.

No contract makes a loader close its dataset, so the general property is tested: `close()` ends
wherever the producer is, once the dataset has returned from its read.
"""

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    PERSISTENT,
    THREADS,
    WORKERS,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Close,
    Fill,
    Finish,
    Hold,
    Iter,
    Next,
)

LONG = Dataset(400)

SCENARIOS = [
    *Scenario(
        "close-with-a-read-in-flight", [Hold(9), Iter(), Next(), Fill(), Close()], dataset=LONG
    ).across(NO_WORKERS, WORKERS, THREADS),
    Scenario(
        "close-with-a-worker-stuck",
        [Hold(9, stuck=True), Iter(), Next(), Fill(), Close()],
        Options(num_workers=2),
        LONG,
    ),
    *Scenario(
        "close-twice-then-count", [Iter(), Next(), Close(), Close()], dataset=LONG, leak_check=True
    ).across(NO_WORKERS, PERSISTENT),
    Scenario("close-after-the-end", [Iter(), Finish(), Close()], Options(num_workers=2)),
]


class JoinsThenCloses(DataLoader):
    def close(self) -> None:
        for pool in self._pools:
            for thread in getattr(pool, "threads", ()):
                thread.join()
        super().close()


regression = Regression(
    name="close_waits_for_producer",
    family=Family.TEARDOWN,
    title="close() waits for a producer that only the rest of close() would free",
    link="https://github.com/google/grain/issues/1372",
    scenarios=SCENARIOS,
    variants=[
        Variant(JoinsThenCloses, "close-with-a-read-in-flight[no-workers]", Kind.HANG, Close)
    ],
    signs=[Sign(*HANGS, Close)],
    remedy="`close()` wakes every wait before it joins anything, and the join has a deadline.",
    shown_on=[Shown("grain 0.2.19", "close-with-a-worker-stuck", Kind.HANG)],
)
