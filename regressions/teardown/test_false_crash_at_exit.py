"""A program that ends with its own error also prints that a worker "is killed by signal".

At exit `multiprocessing` terminates its daemon children. PyTorch's handler for a child's death was
still armed, as only the iterator's finaliser disarmed it, and a traceback kept the iterator. It
came back in ultralytics/ultralytics#25024.
"""

import signal
import threading
import weakref
from typing import Any, ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.lifecycle import Lease
from loaderguard.regression import Condition, Family, Regression, Sign, Variant
from loaderguard.steps import Exit


class LeaseThatWatchesItsChildren(Lease[Any]):
    armed: ClassVar[weakref.WeakSet[Lease[Any]]] = weakref.WeakSet()

    def __init__(self, part: Any) -> None:
        super().__init__(part)
        self.armed.add(self)
        signal.signal(signal.SIGCHLD, report_a_death)

    def close(self) -> None:
        self.armed.discard(self)
        super().close()


def report_a_death(*_: object) -> None:
    armed = LeaseThatWatchesItsChildren.armed
    if any(holder.part.halted for holder in armed) and not threading.main_thread().is_alive():
        armed.clear()
        raise RuntimeError("a worker was ended from outside")


class WatchesThroughTheExit(DataLoader):
    parts = Parts(lease=LeaseThatWatchesItsChildren)


regression = Regression(
    name="false_crash_at_exit",
    family=Family.TEARDOWN,
    title="Workers that the exit itself ends are reported as crashed",
    link="https://github.com/pytorch/pytorch/pull/4643",
    scenarios=[],
    shares=["partial_read/raise-with-iterator-kept[2-workers]"],
    variants=[
        Variant(
            WatchesThroughTheExit,
            "partial_read/raise-with-iterator-kept[2-workers]",
            Kind.EXIT_NOISE,
            Exit,
        )
    ],
    signs=[Sign(Rule.TRACEBACK, Exit, Condition.WORKERS, Condition.UNFINISHED)],
    remedy="It has no signal handler, and looks for a dead worker only while it waits for a batch.",
    why_not_shown="PyTorch had fixed it by 1.0.1, the oldest release tried.",
)
