"""A loader that works with forked workers raises "Can't pickle local object" under spawn.

Hugging Face streams wrapped their own operations in local functions. A forked worker inherits
those, and a spawned one has to be sent them. Spawn is the default on macOS, and the fork server is
from Python 3.14 on. A new interpreter takes seconds, so these epochs set many options at once.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.sources import Source
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Iter

TWO_EPOCHS = [*EPOCH * 2]

SCENARIOS = [
    Scenario("spawn", EPOCH, Options(num_workers=1, multiprocessing_context="spawn"), Dataset(18)),
    Scenario(
        "forkserver",
        TWO_EPOCHS,
        Options(num_workers=1, multiprocessing_context="forkserver"),
        Dataset(18),
    ),
    Scenario(
        "spawn-with-a-stream",
        TWO_EPOCHS,
        Options(4, 2, 1, persistent_workers=True, drop_last=True, multiprocessing_context="spawn"),
        Dataset(26, "iterable"),
    ),
]


class WrapsItsCollate(DataLoader):
    def _make_source(self) -> Source:
        source, collate = super()._make_source(), self.collate_fn
        source.collate = lambda samples: collate(samples)
        return source


regression = Regression(
    name="local_function_under_spawn",
    family=Family.FORK_THREAD_SAFETY,
    title="The loader sends its spawned workers something that cannot be pickled",
    link="https://github.com/huggingface/datasets/pull/6165",
    scenarios=SCENARIOS,
    variants=[Variant(WrapsItsCollate, "spawn", Kind.WRONG_ERROR, Iter)],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Condition.SPAWN)],
    remedy="A worker is a plain dataclass, and all that it calls is at the top of a module.",
    shown_on=[Shown("datasets 2.14.4", "spawn", Kind.WRONG_ERROR, fixed="datasets 2.14.5")],
)
