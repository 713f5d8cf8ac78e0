"""Training sees the same batch twice, and never the one before it.

DALI's iterator owns the tensors that it returns and fills them again. PyTorch Lightning holds one
batch while it fetches the next, so the held one changed. DALI documents this; a loader that does
says so with `reuses_batches` in its contract. Any other must leave a delivered batch alone.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Batch
from loaderguard.regression import (
    MIB,
    NO_WORKERS,
    WORKERS,
    Family,
    Regression,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Collect,
    DropLoader,
    Fill,
    Finish,
    Iter,
    Next,
)

HOLDS_A_FEW = [Iter(), Next(2, keep=True), Fill(), Next(8), Fill(), Finish()]

SCENARIOS = [
    *Scenario("small-batches-kept", HOLDS_A_FEW, dataset=Dataset(80)).across(NO_WORKERS, WORKERS),
    Scenario(
        "large-batches-kept", HOLDS_A_FEW, Options(2, num_workers=2), Dataset(40, array_bytes=MIB)
    ),
    Scenario(
        "kept-beyond-the-loader",
        [Iter(), Next(3, keep=True), Break(), DropLoader(), Collect(), Fill()],
        Options(2, num_workers=2),
        Dataset(40, array_bytes=MIB),
    ),
]


class EpochWithOneBuffer(Epoch):
    def advance(self) -> Batch | Failure | None:
        outcome = super().advance()
        if not isinstance(outcome, Batch):
            return outcome
        buffer = vars(self).setdefault("buffer", {})
        buffer.update(outcome.data)
        return Batch(buffer)


class RefillsItsBuffer(DataLoader):
    parts = Parts(epoch=EpochWithOneBuffer)


regression = Regression(
    name="buffer_reused",
    family=Family.DELIVERY,
    title="A batch that the consumer still holds is overwritten by a later one",
    link="https://github.com/NVIDIA/DALI/pull/3239",
    scenarios=SCENARIOS,
    variants=[Variant(RefillsItsBuffer, "small-batches-kept[2-workers]", Kind.WRONG_DATA, Next)],
    signs=[Sign(Rule.OVERWRITTEN)],
    remedy="It reuses a block of memory only when every array on it has been dropped.",
    why_not_shown="No built-in target has it, and DALI has not been tried.",
)
