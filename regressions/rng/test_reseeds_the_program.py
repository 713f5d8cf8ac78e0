"""The rest of the program draws other numbers than its own seed would give.

To get a fixed permutation, a loader seeded numpy's global generator. Whatever the program drew
afterwards, such as its augmentations, followed from that seed. A loader may draw from the global
generators, or seed one and put it back. The program's next number must be a later one of its own.
"""

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.messages import Begin, Begun
from loaderguard.loader.worker import Worker
from loaderguard.regression import EPOCH, NO_WORKERS, WORKERS, Family, Regression, Sign, Variant
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import Build, Draw, DropLoader

STEPS = [DropLoader(), Draw(), Build(), *EPOCH * 2, Draw()]

SCENARIOS = [
    *Scenario("two-epochs", STEPS, dataset=Dataset(16)).across(NO_WORKERS, WORKERS),
    Scenario("shuffled", STEPS, Options(shuffle=True), Dataset(16)),
    Scenario("shuffled-with-a-seed", STEPS, Options(shuffle=True, seed=3), Dataset(16)),
]


class WorkerThatSeedsItsProcess(Worker):
    def begin(self, request: Begin) -> Begun:
        np.random.seed((request.seed + self.id) % 2**32)  # A thread's process is the program.
        return super().begin(request)


class SeedsFromItsThreads(DataLoader):
    parts = Parts(worker=WorkerThatSeedsItsProcess)


regression = Regression(
    name="reseeds_the_program",
    family=Family.RNG,
    title="The loader reseeds the program's global generator",
    link="https://github.com/Atcold/pytorch-PPUU/issues/32",
    scenarios=SCENARIOS,
    variants=[Variant(SeedsFromItsThreads, "two-epochs[no-workers]", Kind.WRONG_DATA, Draw)],
    signs=[Sign(Rule.RESEEDS)],
    remedy="It has a generator of its own, and seeds the global ones only in worker processes.",
    why_not_shown="The report is of one application's code, and no built-in target has it.",
)
