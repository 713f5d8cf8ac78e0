"""Passes signals on to a job, so that it gets each one exactly as often as it would alone.

The job starts in our process group, so a signal to the group, such as Ctrl-C, has reached it
already. A second Ctrl-C makes many programs skip their checkpoint. One witness stays in our group
and one follows the job into any other, and together they say where a signal went.

A job that makes a group of its own, as `timeout` does, would have led our group had it run alone,
if we lead it. Its new group then stands in for ours: it gets our group's signals and our terminal.
"""

import contextlib
import os
import select
import signal
import time
from collections.abc import Sequence

from ... import linux
from ...observe.linux import process
from ...observe.linux.signal_queue import Received, SignalQueue, records_in
from .terminal import NEEDS_THE_TERMINAL, STOPS, Terminal, stop_as
from .witness import Witness

_DELIVERY_SECONDS = 0.05
"""A scheduler that signals each process of a job in turn takes a moment to reach the witness."""
_MOST_ROUNDS = 5
_ABOUT_OURSELVES = (signal.SIGCHLD, signal.SIGXCPU)


class Forwarder:
    def __init__(self, command: Sequence[str]) -> None:
        """Make it before any thread, and before the job."""
        self._queue = SignalQueue()
        self.old_mask = self._queue.old_mask
        self._in_our_group = Witness(self._queue, command)
        self._in_the_jobs = Witness(self._queue, command)
        self._terminal = Terminal()
        self._our_group = self._jobs_group = os.getpgrp()
        self._was_asked_to_stop = False

    @property
    def helpers(self) -> set[int]:
        return {self._in_our_group.pid, self._in_the_jobs.pid}

    def wait(self, seconds: float) -> None:
        """Wait for so long, or for a signal or a child's end."""
        poll = select.poll()
        poll.register(self._queue, select.POLLIN)
        poll.poll(seconds * 1000)

    def discard(self) -> list[int]:
        """Take the signals that have come for a job that has ended, and return their numbers."""
        self._terminal.take_back()
        return [received.number for received in self._read()]

    def pass_on(self, job: int) -> list[int]:
        """Returns the signals that the job has got. It must not be reaped meanwhile."""
        self._follow(job)
        ours, jobs = self._read(), []
        if ours or self._stands_in(job):
            jobs = self._hear_the_witnesses(ours)
        if self._follow(job):
            jobs = []
        went_to_our_group = self._in_our_group.take(ours)
        reached_the_job = self._in_the_jobs.take(ours)
        if self._in_the_jobs.group != self._jobs_group:
            jobs, reached_the_job = [], [False] * len(ours)
        numbers = self._act_for_the_terminal(job, jobs) if self._stands_in(job) else []
        for received, to_group, has_it in zip(
            ours, went_to_our_group, reached_the_job, strict=True
        ):
            if has_it or self._deliver(received, job, to_group=to_group):
                numbers.append(received.number)
        for number in numbers:
            if number in (*STOPS, signal.SIGCONT):
                self._was_asked_to_stop = number in STOPS
        self._stop_with(job)
        return numbers

    def close(self) -> None:
        self._terminal.take_back()
        self._in_our_group.dismiss()
        self._in_the_jobs.dismiss()

    def _read(self) -> list[Received]:
        return [r for r in records_in(self._queue.read()) if _is_meant_for_the_job(r)]

    def _hear_the_witnesses(self, ours: list[Received]) -> list[Received]:
        """Adds to `ours` whatever comes meanwhile. Returns what the job's group has got."""
        jobs = []
        may_wait = True
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            self._in_our_group.collect()
            jobs += self._in_the_jobs.collect()
            if may_wait and not all(map(self._in_the_jobs.has_seen, ours)):
                time.sleep(_DELIVERY_SECONDS)
                may_wait = False
            # The witnesses are always asked last, or they could not know of our latest signals.
            elif rounds_left > 1 and (more := self._read()):
                ours += more
            else:
                break
        return [received for received in jobs if _is_meant_for_the_job(received)]

    def _stands_in(self, job: int) -> bool:
        return self._jobs_group == job and self._our_group == os.getpid()

    def _follow(self, job: int) -> bool:
        """Returns whether the job has moved to another process group."""
        group = os.getpgid(job)
        has_moved, self._jobs_group = group != self._jobs_group, group
        if has_moved:
            self._in_the_jobs.join(group)
        if self._stands_in(job) and self._terminal.lend_to(job) and has_moved:
            # The job may have touched the terminal, and been stopped, before we saw it move.
            stats = map(process.stat_of, [job, *linux.descendants(job)])
            if any(stat.is_stopped and stat.group == job for stat in stats):
                _send(-job, signal.SIGCONT)
        return has_moved

    def _act_for_the_terminal(self, job: int, signals: list[Received]) -> list[int]:
        """The terminal has signalled the job's group, and meant the rest of the pipeline too."""
        numbers = []
        for received in signals:
            if not received.is_from_the_kernel:
                continue
            if received.number in NEEDS_THE_TERMINAL and self._terminal.lend_to(
                job, on_demand=True
            ):
                _send(-job, signal.SIGCONT)
            else:
                _send(-self._our_group, received.number)
                numbers.append(received.number)
        return numbers

    def _deliver(self, received: Received, job: int, *, to_group: bool) -> bool:
        """Returns whether the signal would have reached the job alone."""
        if not to_group:
            if received.sender != job:
                return _send(job, received.number)
            # The job signals its parent to tell whoever started it.
            if parent := os.getppid():
                _send(parent, received.number)
            return False
        # A job starts a session of its own so that the terminal's keys and hang-up miss it.
        is_the_terminals = received.is_from_the_kernel or received.number == signal.SIGHUP
        if not self._stands_in(job) or (is_the_terminals and os.getsid(job) != os.getsid(0)):
            return False
        is_from_a_pager = received.is_from_the_kernel and received.number in NEEDS_THE_TERMINAL
        if is_from_a_pager and self._terminal.take_back():
            _send(-self._our_group, signal.SIGCONT)
            return False
        return _send(-job, received.number)

    def _stop_with(self, job: int) -> None:
        """A shell gives the prompt back only once we have stopped too.

        A job that was stopped by its own id is left to it, as nobody would continue us.
        """
        stop = os.waitid(os.P_PID, job, os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if stop is None or stop.si_code != os.CLD_STOPPED:
            return
        if self._was_asked_to_stop or (stop.si_status in NEEDS_THE_TERMINAL and self._is_behind()):
            self._was_asked_to_stop = False
            number = stop.si_status if stop.si_status in STOPS else signal.SIGTSTP
            if not stop_as(number) and self._stands_in(job):
                _send(-job, signal.SIGCONT)

    def _is_behind(self) -> bool:
        """Whether neither we nor the job have the terminal, as in a background job."""
        foreground = process.stat_of(os.getpid()).foreground_group
        is_another = foreground > 0 and foreground not in (self._our_group, self._jobs_group)
        return is_another and self._our_group == os.getpid()


def _is_meant_for_the_job(received: Received) -> bool:
    is_about_ourselves = received.is_from_the_kernel and received.number in _ABOUT_OURSELVES
    return received.sender != os.getpid() and not is_about_ourselves


def _send(pid: int, number: int) -> bool:
    # The job may have changed its user, as sudo does.
    with contextlib.suppress(PermissionError, ProcessLookupError):
        os.kill(pid, number)
        return True
    return False
