"""Memory grows with every epoch.

Each of Paddle's iterators registered a bound method to run at exit, and the list of hooks kept the
iterator and all that it held. Memory shows that only with large batches, so the iterators that are
still alive after a collection are counted too.
"""

import atexit
import functools

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.loader.iterator import BatchIterator
from loaderguard.regression import Family, Regression, Shown, Sign, Variant
from loaderguard.steps import (
    Census,
)


class RegistersEachIterator(DataLoader):
    def __iter__(self) -> BatchIterator:
        iterator = super().__iter__()
        iterator.on_end = functools.partial(atexit.register, iterator.invalidate, "it has exited")
        return iterator


regression = Regression(
    name="exit_hook_keeps_iterator",
    family=Family.LEAK,
    title="Each epoch's iterator is kept alive by its own exit hook",
    link="https://github.com/PaddlePaddle/Paddle/pull/34140",
    scenarios=[],
    shares=[
        "abandoned_producers/new-loaders-whole-epochs",
        "abandoned_producers/one-loader-many-large-epochs[no-workers]",
    ],
    variants=[
        Variant(
            RegistersEachIterator, "abandoned_producers/new-loaders-whole-epochs", Kind.LEAK, Census
        )
    ],
    signs=[Sign(Rule.CENSUS)],
    remedy="One exit hook serves all loaders, and it knows only of workers that still run.",
    shown_on=[
        Shown(
            "paddlepaddle 3.3.1",
            "abandoned_producers/new-loaders-whole-epochs",
            Kind.LEAK,
            put_back=True,
        )
    ],
)
