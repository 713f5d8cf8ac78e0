"""With Lightning's seeding of workers, `torch.rand` gives the same numbers in every epoch.

The base seed went into the high half of a 64-bit word, and the mixing never carried it down. That
PyTorch's generator then uses only the low half is inferred. The framework's own generator is drawn
from in any loader that has loaded PyTorch.
"""

import numpy as np

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.worker import Worker
from loaderguard.regression import Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class WorkerWithANarrowSeed(Worker):
    def _seed_batch(self, number: int) -> None:
        super()._seed_batch(number)
        np.random.seed((self._seed << 32 | number) % 2**32)


class SeedsFromTheLowHalf(DataLoader):
    parts = Parts(worker=WorkerWithANarrowSeed)


regression = Regression(
    name="seed_lost_in_mixing",
    family=Family.RNG,
    title="The epoch's seed is mixed into bits that the generator ignores",
    link="https://github.com/Lightning-AI/pytorch-lightning/issues/20412",
    scenarios=[],
    shares=["inherited_numpy_seed/draws-over-two-epochs[1-workers]"],
    variants=[
        Variant(
            SeedsFromTheLowHalf,
            "inherited_numpy_seed/draws-over-two-epochs[1-workers]",
            Kind.WRONG_DATA,
            Finish,
        )
    ],
    signs=[Sign(Rule.DRAWS)],
    remedy="Seeds are mixed by numpy's `SeedSequence`, in which every bit reaches every other.",
    shown_on=[
        Shown(
            "pytorch-lightning 2.6.0",
            "inherited_numpy_seed/draws-over-two-epochs[1-workers]",
            Kind.WRONG_DATA,
            fixed="pytorch-lightning 2.6.1",
        )
    ],
)
