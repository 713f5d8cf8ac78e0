"""Follows a job from its start to what it leaves behind, and writes its history. It only looks."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from ... import linux
from ...contract import Contract
from ...judge.job.history import (
    Exited,
    JobHistory,
    LeftSharedMemory,
    MovedAgain,
    OnlySlept,
    ToldToEnd,
)
from ...judge.job.verdict import standing_hang
from ...judge.observations import Deadlocked, Observation, Outlived, PassedDeadline
from ...observe.idle import IdlePeriod
from ...observe.linux import process, procfs
from ...observe.progress import ProgressTracker
from ...observe.snapshot import Snapshot
from ...protocol.events import Event
from .. import monitor
from .command import Job
from .exit_output import ExitOutput
from .hangs import HangDetector
from .keyboard import pass_keys
from .pacer import Pacer

_TICK_SECONDS = 0.25
_LOOK_SECONDS = 1.0
_WEAKEST_FIRST = (type(None), OnlySlept, PassedDeadline, Deadlocked)


class Watcher:
    """`until_the_exit` yields after each look, so that the caller can judge the history so far."""

    def __init__(
        self, job: Job, history: JobHistory, hang_after: float, say: Callable[[str], None]
    ) -> None:
        self._job, self._history, self._hang_after = job, history, hang_after
        pause = min(_LOOK_SECONDS, hang_after / 4)
        self._hangs = HangDetector(job.members, job.pid, hang_after, job.streams, say, pause)
        self._output = ExitOutput(job.output, self._hangs.stacks)
        self._tracing = Pacer()
        self._told_to_end_at: float | None = None
        self._exited_at = 0.0

    def record(self, event: Event) -> None:
        told_at = self._job.told_to_end_at
        if told_at is not None and told_at != self._told_to_end_at:
            self._history.events.append(ToldToEnd().at(time=told_at))
            self._told_to_end_at = told_at
        self._history.events.append(event.at(time=time.monotonic()))

    def until_the_exit(self) -> Iterator[None]:
        job = self._job
        while not job.has_ended.is_set():
            if self._hangs.is_due:
                self._follow(self._hangs.look())
                job.shared_files.note_processes(self._hangs.now.resident)
                self._output.follow(list(self._hangs.now.resident))
                yield
                if self._awaits_a_key(self._hangs.now):
                    pass_keys(
                        job.output.send_keys, lambda: self._awaits_a_key(self._hangs.snapshot())
                    )
            job.has_ended.wait(_TICK_SECONDS)
            self._trace_shared_files()
        assert job.status is not None
        self.record(Exited(job.status))
        self._exited_at = time.monotonic()

    def wait_for_the_rest(self) -> Outlived | None:
        """Workers take some seconds to notice that they are alone, and a child may still work."""
        job, linger = self._job, Contract().linger
        stacks = self._hangs.stacks.read
        tree = monitor.Tree(self._the_rest, stacks, lambda: job.pid, job.members.observers)
        of_the_rest = monitor.Monitor(tree, monitor.JOB)
        started = self._the_rest()
        progress, idle = ProgressTracker(started, job.pid), IdlePeriod(started)
        while (now := self._the_rest()).threads and not job.is_abandoned:
            job.shared_files.note_processes(now.resident)
            progress.extend(now)
            idle = IdlePeriod(now) if progress.latest == now.time else idle
            idle.extend(now)
            is_overdue = now.time - started.time >= max(linger, self._hang_after)
            if outlived := of_the_rest.orphans(idle, 0 if is_overdue else linger):
                outlived = replace(outlived, stacks=stacks(now.resident))
                self.record(outlived)
                return outlived
            time.sleep(_TICK_SECONDS)
            self._trace_shared_files()
        return None

    def record_what_is_left(self) -> None:
        job = self._job
        job.output.finish()
        self.record(self._output.at_exit(self._exited_at))
        # A process that is still there may yet remove its files.
        if not job.members.left_behind():
            names = job.shared_files.present(but_those_of=job.members.detached())
            if paths := [os.path.join(linux.SHARED_MEMORY, name) for name in names]:
                self.record(LeftSharedMemory(paths))

    def _follow(self, hang: Observation | None) -> None:
        """A hang is recorded again only when the evidence for it has grown."""
        standing = standing_hang(self._history)
        if hang is None:
            if standing is not None:
                self.record(MovedAgain())
        elif _WEAKEST_FIRST.index(type(hang)) > _WEAKEST_FIRST.index(type(standing)):
            self.record(self._hangs.described(hang))

    def _awaits_a_key(self, now: Snapshot) -> bool:
        return (terminal := self._job.output.terminal) is not None and any(
            thread.call == "read"
            and thread.descriptor is not None
            and process.stream_of(thread.pid, thread.descriptor) == terminal
            for thread in now.threads.values()
        )

    def _the_rest(self) -> Snapshot:
        return procfs.snapshot_of(self._job.members.left_behind())

    def _trace_shared_files(self) -> None:
        files = self._job.shared_files
        if self._tracing.is_due and files.are_to_be_traced():
            with self._tracing.spending():
                files.trace(self._job.members.own())
