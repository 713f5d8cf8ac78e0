"""The worker's loop, the same in a thread and in a process."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Protocol

from .collate import Allocate
from .datasets import WorkerInfo, set_worker_info
from .errors import Failure
from .global_state import RandomStreams, use_one_thread
from .messages import Batch, Begin, Begun, Drained, Fetch, Outcome, Reply, Request
from .mode import set_execution_mode
from .sources import EndOfStream, Source
from .transport import Transport

InfoHook = Callable[[WorkerInfo, Allocate], None]
"""Tells a framework which worker this is, and where its batches should be built."""


class Channel(Protocol):
    """The worker's end. Both methods raise EOFError once the consumer has closed it."""

    def receive(self, *, block: bool) -> list[Request]: ...

    def send(self, reply: Reply) -> None: ...


@dataclass
class Worker:
    source: Source
    id: int
    num_workers: int
    """The count is 0 for a prefetch thread, which the dataset does not see as a worker."""
    init_fn: Callable[[int], object] | None = None
    may_be_inspected: bool = False
    own_process: bool = False
    info_hook: InfoHook | None = None
    reopens: bool = False
    """Whether a process calls the dataset's `reopen`, so as not to share its files' offsets."""
    keeps_sharing: ClassVar[bool] = False
    """Whether a tensor in PyTorch's shared memory reaches the consumer as that same memory."""
    is_daemon: ClassVar[bool] = False
    """A process that is not a daemon may start processes of its own."""

    def process_name(self) -> str | None:
        return f"loader-worker-{self.id}"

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
            self.source.end()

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
            self._prepare(request)
            self.source.begin(request.work)
        except BaseException as error:
            self._setup_failure = [Failure(error, fatal=True)]
        return Begun(request.number)

    def fetch(self, request: Fetch) -> Outcome:
        if self._setup_failure is not None:
            return self._setup_failure.pop() if self._setup_failure else Drained()
        if self.own_process and request.indices is not None:
            self._seed_batch(request.number)
        try:
            data = self.transport.pack(self.source.fetch(request.indices))
            return Batch(data, self.source.checkpoint)
        except EndOfStream:
            return Drained()
        except BaseException as error:  # The consumer needs a reply, even for SystemExit.
            return Failure(error)

    def _prepare(self, request: Begin) -> None:
        info = WorkerInfo(self.id, self.num_workers, request.seed + self.id, self.source.dataset)
        if self.num_workers:
            set_worker_info(info, whole_process=self.own_process)
        if self.own_process:
            self._call_hook(info)
            set_execution_mode(request.mode)
            if request.dataset_changes:
                vars(self.source.dataset).update(request.dataset_changes)
            self._seed_epoch(request)
        if not self._initialised:
            self._initialise()
        if not self.own_process:
            # Threads share one dataset, so an init function must not find it there and split it.
            self._call_hook(info)

    def _call_hook(self, info: WorkerInfo) -> None:
        if self.info_hook is not None:
            self.info_hook(info, self.transport.allocate)

    def _seed_epoch(self, request: Begin) -> None:
        self._streams.seed(request.seed + self.id, 0)

    def _seed_batch(self, number: int) -> None:
        """Each batch has its own seed, so a resume or another worker count repeats the draws."""
        self._streams.seed(self._seed, number + 1)

    def _initialise(self) -> None:
        if self.own_process:
            use_one_thread()
            if self.reopens:
                self.source.dataset.reopen()
        if self.init_fn is not None:
            self._streams.run_user_init(functools.partial(self.init_fn, self.id))
        self._initialised = True
