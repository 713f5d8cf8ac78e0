"""Twelve worker processes start, whatever the caller says.

The number was written into the code, and the argument never reached it. A pool in each worker, or
one for each stage, does the same harm on a shared machine. Three times the number is too many.
Threads count only where there are no worker processes, and native pools never do.
"""

from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.schedule import Schedule
from loaderguard.regression import Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Fill, Iter, Next

SCENARIOS = [
    Scenario("four-workers", [Iter(), Next(), Fill()], Options(num_workers=4), Dataset(400))
]


class AlwaysHasTwelve(DataLoader):
    def _make_schedule(self, *arguments: Any) -> Schedule:
        if self.num_workers > 3 and hasattr(self.dataset, "__getitem__"):
            self.num_workers = 12
        return super()._make_schedule(*arguments)


regression = Regression(
    name="worker_count_ignored",
    family=Family.LEAK,
    title="The loader starts many more workers than were asked for",
    link="https://github.com/MIC-DKFZ/ParticleSeg3D/pull/2",
    scenarios=SCENARIOS,
    variants=[Variant(AlwaysHasTwelve, "four-workers", Kind.LEAK, Fill)],
    signs=[Sign(Rule.TOO_MANY_WORKERS)],
    remedy="It has one thread or process for each worker, and no other.",
    why_not_shown="The report is of one application's code, and no built-in target has it.",
)
