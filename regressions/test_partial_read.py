"""The consumer stops half way, and the program never exits.

AllenNLP's `MultiprocessDatasetReader` has workers fill a bounded queue from shard files. If the
consumer stops, they block on the full queue and the interpreter waits for them. In 0.9.0 a
`__del__` stops them for a temporary iterable, but not for a kept one. That reader also hangs when
a worker raises or is killed, and spins while it waits for slow ones; in 0.8.5 a break left the
workers to die of `EOFError` on stderr.
"""

from collections import deque
from typing import Any, ClassVar

from loaderguard.findings import Kind, Rule
from loaderguard.loader.dataloader import DataLoader, Parts
from loaderguard.loader.errors import Failure
from loaderguard.loader.lifecycle import Lease
from loaderguard.loader.messages import Reply, Request
from loaderguard.loader.processes import ProcessPool
from loaderguard.loader.sharded import ShardedReader
from loaderguard.loader.worker import Channel, Worker
from loaderguard.regression import (
    HANGS,
    NEXT_HANGS,
    NO_WORKERS,
    WORKERS,
    Clue,
    Condition,
    Family,
    Regression,
    Shown,
    Sign,
    Variant,
)
from loaderguard.scenario import Dataset, Options, Scenario
from loaderguard.steps import (
    Break,
    Census,
    DropLoader,
    Exit,
    Fill,
    Finish,
    Hold,
    Iter,
    KillWorker,
    Next,
    Release,
    Step,
)

# Upstream's case: 100 files of 4 records, 4 workers, a queue of 10, a stop at 200.
SHARD_OPTIONS = Options(batch_size=1, num_workers=4, buffer_size=10)
SHARDS = Dataset(400, "shards", piece_size=4)


def stops_half_way(batches: int) -> dict[str, list[Step]]:
    half = [Next(batches), Fill()]
    return {
        "break-from-temporary": [Iter(), DropLoader(), *half, Break(), Exit()],
        "break-with-loader-kept": [Iter(), *half, Break(), Exit()],
        "exit-with-iterator-kept": [Iter(), *half, Exit()],
        "raise-with-iterator-kept": [Iter(), *half, Exit("raise")],
    }


WORKER_KILLED = [Hold(21), Iter(), Next(4), KillWorker(), Release(), Finish()]
SLOW_WORKER = [Hold(21, seconds=0.5), Iter(), Finish()]

SCENARIOS = [
    *(
        Scenario(f"shards-{name}", steps, SHARD_OPTIONS, SHARDS)
        for name, steps in stops_half_way(200).items()
    ),
    Scenario(
        "shards-worker-raises",
        [Iter(), Finish()],
        SHARD_OPTIONS,
        Dataset(400, "shards", failing=(21,)),
    ),
    # Each worker has one shard, so the held sample is reached however the shards are dealt.
    Scenario(
        "shards-worker-killed",
        [Hold(1), *WORKER_KILLED[1:]],
        SHARD_OPTIONS,
        Dataset(400, "shards", piece_size=100),
    ),
    Scenario("shards-slow-worker", SLOW_WORKER, SHARD_OPTIONS, SHARDS),
    *(
        scenario
        for name, steps in stops_half_way(8).items()
        for scenario in Scenario(name, steps, dataset=Dataset(1000)).across(NO_WORKERS, WORKERS)
    ),
    Scenario(
        "exit-with-pipes-full",
        [Iter(), Next(8), Fill(), Exit()],
        Options(num_workers=2),
        Dataset(400, array_bytes=100_000),
    ),
    *Scenario(
        "abandoned-epochs-leave-nothing",
        [Iter(), Next(), Break()],
        dataset=Dataset(1000),
        leak_check=True,
    ).across(NO_WORKERS, WORKERS),
    *Scenario("worker-raises", [Iter(), Finish()], dataset=Dataset(failing=(21,))).across(
        NO_WORKERS, WORKERS
    ),
    Scenario("worker-killed", WORKER_KILLED, Options(num_workers=2)),
    *Scenario("slow-worker", SLOW_WORKER).across(NO_WORKERS, WORKERS),
]


class LeaseWithNoExitHook(Lease[Any]):
    def __init__(self, part: Any) -> None:
        self.part = part

    def close(self) -> None:
        self.part.halt()


class StopsOnlyWhenDropped(ShardedReader):
    parts = Parts(lease=LeaseWithNoExitHook)


class LeaseThatNeverCloses(LeaseWithNoExitHook):
    never_stopped: ClassVar[list[Any]] = []

    def close(self) -> None:
        self.never_stopped.append(self.part)


class NeverStops(ShardedReader):
    parts = Parts(lease=LeaseThatNeverCloses)


class LeaseThatStopsOnlyAtExit(Lease[Any]):
    def __del__(self) -> None:
        pass


class LeaksWorkers(DataLoader):
    parts = Parts(lease=LeaseThatStopsOnlyAtExit)


class PoolThatDropsErrors(ProcessPool):
    def deliver(self, worker: int, reply: Reply) -> None:
        if not isinstance(reply, Failure):
            super().deliver(worker, reply)


class LosesErrors(ShardedReader):
    parts = Parts(process_pool=PoolThatDropsErrors)


class PoolThatMissesDeaths(ProcessPool):
    def _exchange(self, worker: int, descriptor: int, events: int) -> bool:
        if not super()._exchange(worker, descriptor, events):
            self._poll.unregister(descriptor)
        return True


class WaitsForDeadWorker(ShardedReader):
    parts = Parts(process_pool=PoolThatMissesDeaths)


class PoolThatPolls(ProcessPool):
    def collect(self, timeout: float | None) -> None:
        super().collect(0)


class ConsumerSpins(ShardedReader):
    parts = Parts(process_pool=PoolThatPolls)


class WorkerThatRaisesAtEof(Worker):
    def next_request(self, channel: Channel, backlog: deque[Request]) -> Request:
        try:
            return super().next_request(channel, backlog)
        except EOFError as error:
            raise ConnectionError("the consumer has gone") from error


class WorkersDieLoudly(ShardedReader):
    parts = Parts(worker=WorkerThatRaisesAtEof)


regression = Regression(
    name="partial_read",
    family=Family.TEARDOWN,
    title="Stopping half way with a full queue leaves blocked workers, and exit waits for them",
    link="https://github.com/allenai/allennlp/pull/3119",
    scenarios=SCENARIOS,
    variants=[
        Variant(StopsOnlyWhenDropped, "shards-exit-with-iterator-kept", Kind.HANG, Exit),
        Variant(NeverStops, "shards-break-from-temporary", Kind.HANG, Exit),
        Variant(LeaksWorkers, "abandoned-epochs-leave-nothing[2-workers]", Kind.LEAK, Census),
        Variant(LosesErrors, "shards-worker-raises", Kind.WRONG_ERROR, Finish),
        Variant(WaitsForDeadWorker, "shards-worker-killed", Kind.HANG, Finish),
        Variant(ConsumerSpins, "shards-slow-worker", Kind.SPIN, Finish),
        Variant(WorkersDieLoudly, "shards-break-from-temporary", Kind.EXIT_NOISE, Break),
    ],
    signs=[
        Sign(*HANGS, Exit),
        Sign(Rule.TRACEBACK, Condition.UNFINISHED, Condition.PIECES),
        Sign(*NEXT_HANGS, Condition.RAISES, Condition.PIECES),
        Sign.in_a_job(*HANGS, Clue.FULL_QUEUE, Clue.AT_EXIT),
    ],
    remedy="It stops its workers before the interpreter joins them, and sends an error in its "
    "batch's place.",
    shown_on=[Shown("allennlp 0.9.0", "shards-break-with-loader-kept", Kind.HANG)],
)
