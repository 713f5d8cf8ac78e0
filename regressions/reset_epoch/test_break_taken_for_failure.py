"""After a break, the next epoch raises that the loader has been shut down.

A break closes a generator by raising `GeneratorExit` inside it. SPDL's handler for failures caught
every exception, that one too, and ended the subprocess that later epochs were to reuse.
"""

from collections.abc import Iterator
from typing import Any

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class ClosesOnAnyException(DataLoader):
    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        try:
            yield from super().__iter__()
        except BaseException as error:
            if not isinstance(error, Exception):
                self.close()
            raise


regression = Regression(
    name="break_taken_for_failure",
    family=Family.RESET_EPOCH,
    title="A break is taken for a failure, and shuts the loader down",
    link="https://github.com/facebookresearch/spdl/pull/1433",
    scenarios=[],
    shares=["structure_queue/break-then-iterate[2-workers]"],
    variants=[
        Variant(
            ClosesOnAnyException,
            "structure_queue/break-then-iterate[2-workers]",
            Kind.WRONG_ERROR,
            Finish,
        )
    ],
    signs=[Sign(Rule.UNPROVOKED_ERROR, Condition.NEW_EPOCH, Condition.UNFINISHED)],
    remedy="Its iterator is no generator, and dropping one leaves the loader as it was.",
    shown_on=[
        Shown(
            "spdl_core 0.4.0",
            "structure_queue/break-then-iterate[2-workers]",
            Kind.WRONG_ERROR,
            fixed="spdl_core 0.5.0",
        )
    ],
)
