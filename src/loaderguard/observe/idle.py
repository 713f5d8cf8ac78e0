"""Measures the time since a process tree last made progress."""

from dataclasses import dataclass, replace

from .snapshot import Snapshot

WINDOW = 0.1
SPIN_SECONDS = 1.25
"""Busy for this long with nothing to do is suspect. OpenMP pools spin for 0.2 s by design."""
_WARM_UP_CPU = 3.75
"""A thread may use this much once, as a compiler does. A suspect is watched until it is past it."""
_LONGEST_WARM_UP = 10.0
_BUSY_THREAD = 0.10
_BUSY_TOTAL = 0.25
_ROUNDS_IN_VAIN = 5


@dataclass(frozen=True)
class Usage:
    """The CPU time that each thread used between two snapshots."""

    seconds: float
    """Time spent waiting for a core is left out, so that a loaded machine raises no alarm."""
    starved: float
    cpu: dict[int, float]

    @classmethod
    def between(cls, before: Snapshot, after: Snapshot) -> "Usage":
        cpu, starved = {}, 0.0
        for tid, thread in after.threads.items():
            old = before.threads.get(tid)
            cpu[tid] = thread.cpu - (old.cpu if old else 0)
            starved = max(starved, thread.starved - (old.starved if old else 0))
        return cls(max(0.0, after.time - before.time - starved), starved, cpu)

    @property
    def cores(self) -> float:
        return sum(self.cpu.values()) / self.seconds if self.seconds else 0.0

    @property
    def busy(self) -> bool:
        busiest = max(self.cpu.values(), default=0.0)
        return busiest >= _BUSY_THREAD * self.seconds or self.cores >= _BUSY_TOTAL


def _with_ongoing_starvation(before: Snapshot, now: Snapshot) -> Snapshot:
    """The kernel books a wait for a core only when it is over."""
    threads = dict(now.threads)
    for tid in before.threads.keys() & threads.keys():
        old, new = before.threads[tid], threads[tid]
        waited_throughout = old.state == new.state == "R" and new.runs == old.runs > 0
        ongoing = now.time - before.time if waited_throughout and new.cpu == old.cpu else 0.0
        if old.starved + ongoing > new.starved:
            threads[tid] = replace(new, starved=old.starved + ongoing)
    return replace(now, threads=threads)


class IdlePeriod:
    """An idle period starts when progress stops, and each later snapshot extends it."""

    def __init__(self, start: Snapshot) -> None:
        self.latest = self._window_start = self._busy_since = self._unchanged_since = start
        self._start = start
        self.seconds = 0.0
        """The time in which the threads could have run."""
        self.asleep_seconds = 0.0
        """The part of that in which they did not."""
        self._last_window_idle = self._was_quiet = False

    def extend(self, now: Snapshot) -> None:
        now = _with_ongoing_starvation(self.latest, now)
        # Lost time is added up for each interval, because threads can be starved in turn.
        step, elapsed = Usage.between(self.latest, now), now.time - self.latest.time
        lost = max(step.starved, min(elapsed, now.late - self.latest.late))
        if any(thread.state == "D" for thread in now.threads.values()):
            lost = max(lost, elapsed)
        elif ready := [tid for tid, t in now.threads.items() if t.state == "R" and not t.runs]:
            # Without scheduler times, a thread that is ready to run and did not was starved.
            lost = max(0.0, elapsed - min(step.cpu[tid] for tid in ready))
        self.seconds += elapsed - lost
        self.asleep_seconds += elapsed - lost - sum(step.cpu.values())
        if now.threads != self.latest.threads:
            self._unchanged_since = now
        self.latest = now
        window = Usage.between(self._window_start, now)
        if window.seconds >= WINDOW:
            self._window_start = now
            # One quiet window does not clear a suspect.
            self._last_window_idle = not window.busy and (self._was_quiet or not self.suspect)
            self._was_quiet = not window.busy
            if self._last_window_idle:
                self._busy_since = now

    @property
    def frozen_seconds(self) -> float:
        """For how long every thread has been in a wait with no timeout, none having run since."""
        if all(thread.untimed_call for thread in self.latest.threads.values()):
            return self.latest.time - self._unchanged_since.time
        return 0.0

    @property
    def frozen(self) -> bool:
        return self.frozen_seconds > 0

    @property
    def only_polls(self) -> bool:
        """Whether each thread that can wake by itself has done so several times, to no effect."""
        before = {tid: thread.runs for tid, thread in self._start.threads.items()}
        return all(
            thread.untimed_call or thread.runs >= before.get(tid, 0) + _ROUNDS_IN_VAIN
            for tid, thread in self.latest.threads.items()
        )

    @property
    def is_idle(self) -> bool:
        """Whether no thread is working. Threads that may wake soon are watched for a window."""
        threads = self.latest.threads.values()
        if self.latest.time > self._unchanged_since.time and all(
            thread.untimed_call or thread.in_long_poll for thread in threads
        ):
            return True
        return self._last_window_idle and all(thread.state not in "RD" for thread in threads)

    @property
    def suspect(self) -> Usage | None:
        """The work that has been going on with nothing to do. It may yet be a warm-up."""
        usage = Usage.between(self._busy_since, self.latest)
        return usage if usage.seconds >= SPIN_SECONDS and usage.busy else None

    @property
    def spin(self) -> Usage | None:
        if (usage := self.suspect) is None:
            return None
        is_too_long = max(usage.cpu.values()) >= _WARM_UP_CPU or usage.seconds >= _LONGEST_WARM_UP
        return usage if is_too_long else None
