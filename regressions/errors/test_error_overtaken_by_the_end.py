"""A pipeline with a failed stage ends as if all were well, in about half of its runs.

SPDL's failing stage sent its end marker while it unwound. The next stage finished, the failing one
was cancelled as an orphan, and the cancellation took the place of its exception. It is a race
there, which the fuzzer widens.
"""

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure
from loaderguard.loader.messages import Drained, Fetch, Outcome
from loaderguard.loader.transport import Transport
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import Condition, Family, Regression, Shown, Sign, Variant
from loaderguard.steps import Finish


class WorkerThatEndsBeforeItReports(Worker):
    def serve(self, channel: Channel, transport: Transport) -> None:
        self._channel = channel
        super().serve(channel, transport)

    def fetch(self, request: Fetch) -> Outcome:
        outcome = super().fetch(request)
        if isinstance(outcome, Failure) and not self.own_process:
            self._channel.send(Drained())
        return outcome


class SendsTheEndFirst(DataLoader):
    parts = Parts(worker=WorkerThatEndsBeforeItReports)


regression = Regression(
    name="error_overtaken_by_the_end",
    family=Family.ERRORS,
    title="The end marker overtakes the error, which is then cancelled",
    link="https://github.com/facebookresearch/spdl/pull/1572",
    scenarios=[],
    shares=[
        "partial_read/worker-raises[no-workers]",
        "partial_read/worker-raises[2-workers]",
        "unpicklable_exception/class-is-local",
    ],
    variants=[
        Variant(
            SendsTheEndFirst, "partial_read/worker-raises[no-workers]", Kind.WRONG_ERROR, Finish
        )
    ],
    signs=[Sign(Rule.LOST_ERROR, Condition.RAISES)],
    remedy="An error is the one reply to its request, in the same channel as the batches.",
    shown_on=[
        Shown(
            "spdl_core 0.5.0",
            "unpicklable_exception/class-is-local",
            Kind.WRONG_ERROR,
            fixed="spdl_core 0.6.0",
        )
    ],
)
