"""`next()` after `close()` hangs, or half an epoch passes for a whole one.

A loader stops its workers, or hands its persistent ones to a newer iterator, and tells the old
iterator nothing. That then waits for a batch that nobody will send, or ends as if it had finished,
or takes the newer one's batches. No loader may hang there. To raise takes `ends_loudly`, as a
closed generator simply ends. No public report is known.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    HANGS,
    NO_WORKERS,
    PERSISTENT,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Options, Scenario
from loaderguard.steps import Close, Fill, Finish, Iter, Next, Reuse

SCENARIOS = [
    *Scenario("asked-after-close", [Iter(), Next(), Fill(), Close(), Reuse()]).across(
        NO_WORKERS, PERSISTENT, {"worker_type": "inline"}
    ),
    *Scenario("started-after-close", [Iter(), Next(), Close(), Reuse("loader")]).across(
        NO_WORKERS, PERSISTENT
    ),
    Scenario(
        "asked-after-a-newer-one",
        [Iter(), Next(), Iter(1), Next(iterator=1), Reuse(), Finish(1)],
        Options(num_workers=2, persistent_workers=True),
    ),
]


class EndsItsIteratorsQuietly(DataLoader):
    def _invalidate(self, reason: str) -> None:
        super()._invalidate("")


class StaysOpen(DataLoader):
    def _require_open(self) -> None:
        pass


regression = Regression(
    name="used_after_its_end",
    family=Family.TEARDOWN,
    title="An iterator whose workers are gone waits for them, or passes for finished",
    link="",
    scenarios=SCENARIOS,
    variants=[
        Variant(EndsItsIteratorsQuietly, "asked-after-close[no-workers]", Kind.WRONG_ERROR, Reuse),
        Variant(EndsItsIteratorsQuietly, "asked-after-a-newer-one", Kind.WRONG_ERROR, Reuse),
        Variant(StaysOpen, "started-after-close[no-workers]", Kind.WRONG_ERROR, Reuse),
    ],
    signs=[Sign(Rule.STILL_ANSWERS), Sign(*HANGS, Reuse)],
    remedy="It marks each live iterator as it stops or hands over the workers, and that raises.",
    why_not_shown="No built-in target is known to have it.",
)
