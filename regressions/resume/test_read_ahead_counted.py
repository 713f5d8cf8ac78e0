"""A state saved after 200 rows resumes from row 1,000.

A mapped Hugging Face stream moved its state on by a whole chunk before it had yielded that chunk's
rows. Any position that the producer keeps is ahead in the same way, by what was prefetched.
"""

from typing import Any

from loaderguard.findings import Kind
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import (
    MISPLACED,
    NO_WORKERS,
    WORKERS,
    Condition,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Build,
    DropLoader,
    Fill,
    Finish,
    Iter,
    Load,
    Next,
    Save,
)

SAVE_AND_RESUME = [
    Iter(),
    Next(3),
    Fill(),
    Save(),
    Break(),
    DropLoader(),
    Build(),
    Load(),
    Iter(),
    Finish(),
]

SCENARIOS = [
    *Scenario("saved-with-prefetch-full", SAVE_AND_RESUME, dataset=Dataset(102)).across(
        NO_WORKERS, WORKERS
    ),
    Scenario("shuffled", SAVE_AND_RESUME, Options(num_workers=2, shuffle=True), Dataset(102)),
    Scenario("iterable", SAVE_AND_RESUME, Options(num_workers=2), Dataset(102, "iterable")),
    Scenario(
        "saving-changes-nothing",
        [Iter(), Next(3), Save(), Next(), Save(), Finish()],
        Options(num_workers=2),
    ),
]


class SavesTheProducersPosition(DataLoader):
    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        state["position"]["taken"] += self.prefetch_factor * max(1, self.num_workers)
        return state


regression = Regression(
    name="read_ahead_counted",
    family=Family.RESUME,
    title="The saved position counts what was read, not what was delivered",
    link="https://github.com/huggingface/datasets/issues/8145",
    scenarios=SCENARIOS,
    variants=[
        Variant(
            SavesTheProducersPosition,
            "saved-with-prefetch-full[2-workers]",
            Kind.WRONG_DATA,
            Finish,
        )
    ],
    signs=[Sign(*MISPLACED, Condition.RESUMED)],
    remedy="Its state counts the batches that the consumer has taken, not those that were read.",
    why_not_shown="The releases that fail it do so by losing the order, which is another bug.",
)
