"""A pipeline in which nothing fails stops with "too many failures".

A generator ends with an exception, and SPDL's counter of failures counted that one too. A small
budget was used up after as many inputs.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.epoch import Epoch
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class EpochThatCountsEnds(Epoch):
    failures, MOST_FAILURES = 0, 1

    def retire(self, worker: int) -> None:
        super().retire(worker)
        self.failures += 1
        if self.failures > self.MOST_FAILURES:
            raise RuntimeError(f"{self.failures} failures, and {self.MOST_FAILURES} is allowed")


class CountsEndsAsFailures(DataLoader):
    parts = Parts(epoch=EpochThatCountsEnds)


regression = Regression(
    name="end_counted_as_failure",
    family=Family.ERRORS,
    title="A stream's normal end is counted as a failure",
    link="https://github.com/facebookresearch/spdl/pull/862",
    scenarios=[],
    shares=[
        "remainder_dropped/iterable-remainder[2-workers]",
        "remainder_dropped/remainder-of-one[2-workers]",
    ],
    variants=[
        Variant(
            CountsEndsAsFailures,
            "remainder_dropped/iterable-remainder[2-workers]",
            Kind.WRONG_ERROR,
            Finish,
        )
    ],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Finish, Condition.ITERABLE)],
    remedy="The end of a stream is a message of its own, and no exception.",
    shown_on=[
        Shown(
            "spdl_core 0.1.2",
            "remainder_dropped/remainder-of-one[2-workers]",
            Kind.WRONG_ERROR,
            fixed="spdl_core 0.1.3",
        )
    ],
)
