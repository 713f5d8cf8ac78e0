"""The worker's loop, the same in a thread and in a process."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from .datasets import WorkerInfo, set_worker_info
from .errors import Failure
from .global_state import RandomStreams, use_one_thread
from .messages import Batch, Begin, Begun, Drained, Fetch, Outcome, Reply, Request
from .mode import set_execution_mode
from .sources import EndOfStream, Source
from .transport import Transport


class Channel(Protocol):
    """The worker's end. Both methods raise EOFError once the consumer has closed it."""

    def receive(self, *, block: bool) -> list[Request]: ...

    def send(self, reply: Reply) -> None: ...


@dataclass
class Worker:
    source: Source
    id: int
    num_workers: int
    """This is 0 for a prefetch thread, which the dataset does not see as a worker."""
    init_fn: Callable[[int], object] | None = None
    may_be_inspected: bool = False
    own_process: bool = False

    def serve(self, channel: Channel, transport: Transport) -> None:
        self.transport = transport
        self.source.allocate = transport.allocate
        self._initialised = False
        self._streams = RandomStreams()
        backlog: deque[Request] = deque()
        try:
            while True:
                request = self.next_request(channel, backlog)
                channel.send(
                    self.begin(request) if isinstance(request, Begin) else self.fetch(request)
                )
        except EOFError:
            return

    def next_request(self, channel: Channel, backlog: deque[Request]) -> Request:
        for request in channel.receive(block=not backlog):
            if isinstance(request, Begin):
                backlog.clear()  # The rest of the old pass is no longer needed.
            else:
                self.transport.reclaim(request.released)
            backlog.append(request)
        return backlog.popleft()

    def begin(self, request: Begin) -> Begun:
        self._seed = request.seed
        self._setup_failure: list[Failure] | None = None
        try:
            self._set_worker_state(request)
            if not self._initialised:
                self._initialise()
            self.source.begin(request.work)
        except BaseException as error:
            self._setup_failure = [Failure(error, fatal=True)]
        return Begun(request.number)

    def fetch(self, request: Fetch) -> Outcome:
        if self._setup_failure is not None:
            return self._setup_failure.pop() if self._setup_failure else Drained()
        if self.own_process and request.indices is not None:
            # Each batch has its own seed, so a resume or another worker count repeats the draws.
            self._streams.seed(self._seed, request.number + 1)
        try:
            return Batch(self.transport.pack(self.source.fetch(request.indices)))
        except EndOfStream:
            return Drained()
        except BaseException as error:  # The consumer needs a reply, even for SystemExit.
            return Failure(error)

    def _set_worker_state(self, request: Begin) -> None:
        seed = request.seed + self.id
        if self.num_workers:
            info = WorkerInfo(self.id, self.num_workers, seed, self.source.dataset)
            set_worker_info(info, whole_process=self.own_process)
        if not self.own_process:
            return
        set_execution_mode(request.mode)
        if request.dataset_epoch is not None:
            self.source.dataset.set_epoch(request.dataset_epoch)
        self._streams.seed(seed, 0)

    def _initialise(self) -> None:
        if self.own_process:
            use_one_thread()
        if self.init_fn is not None:
            self._streams.run_user_init(functools.partial(self.init_fn, self.id))
        self._initialised = True
