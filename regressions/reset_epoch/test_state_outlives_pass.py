"""Every epoch after the first is empty.

Hugging Face's streams keep their position in a state, which each pass makes anew. The stage that
applies declared types made one only if it had none, so the stages below it stayed at their end. The
report names the symptom, so the cause is inferred. It takes a preset that declares the types.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import EPOCH, Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Finish

PLAIN = "every_other_epoch_empty/four-whole-epochs[no-workers]"
PRESET = Scenario("two-epochs-with-a-preset", EPOCH * 2, Options(preset=2), Dataset(16))


class KeepsItsFirstPass(DataLoader):
    def __iter__(self) -> BatchIterator:
        if "_pass" not in vars(self):
            self._pass = super().__iter__()
        return self._pass


regression = Regression(
    name="state_outlives_pass",
    family=Family.RESET_EPOCH,
    title="One stage keeps its position from the last pass, so later epochs are empty",
    link="https://github.com/huggingface/datasets/issues/7085",
    scenarios=[PRESET],
    shares=[PLAIN],
    variants=[Variant(KeepsItsFirstPass, PLAIN, Kind.WRONG_DATA, Finish)],
    signs=[Sign(Rule.SHORT_EPOCH, Condition.NEW_EPOCH)],
    remedy="A position belongs to one epoch, and the next starts from a new one.",
    shown_on=[Shown("datasets 2.20.0", PRESET.name, Kind.WRONG_DATA, fixed="datasets 3.1.0")],
)
