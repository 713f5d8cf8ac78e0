"""The time in a process tree. It can skip ahead while the whole tree is asleep.

The rule is that of Go's synctest and Trio's MockClock: time moves only when every thread is
blocked and nothing outside can wake one, and then no further than the earliest timeout. So the
tree does what it would have done on the wall clock, in the same order.

The caller skips in the same small steps in which it would have waited. It therefore sees the
same snapshots as on the wall clock, and none of its limits needs to know about skipping.
"""

import math
import time
from dataclasses import replace

from .linux import outside, procfs
from .linux.shared_clock import WAKE_SIGNAL, SharedClock
from .snapshot import Snapshot

_PROOF_SECONDS = 0.05
"""A proof of sleep is trusted for this much real time, since a user could still send a signal."""
_SHORTEST_PAUSE = 0.001


class Clock:
    """The wall clock, for the descendants of `root`."""

    def __init__(self, root: int) -> None:
        self.root = root

    def now(self) -> float:
        return time.monotonic()

    @property
    def skipped(self) -> float:
        """The seconds by which it is ahead of the wall clock."""
        return 0.0

    def snapshot(self) -> Snapshot:
        return procfs.snapshot(self.root)

    def skip(self, seconds: float, latest: Snapshot, at_known_locks: int) -> Snapshot | None:
        """The tree as it is `seconds` later, or None if the caller has to wait and look.

        `at_known_locks` threads wait for file locks that the caller holds.
        """
        return None

    def pause(self, seconds: float) -> float:
        """For how long a caller who wants to wait `seconds` may go without calling `catch_up`."""
        return seconds

    def catch_up(self) -> None:
        """End the waits whose time has come."""

    def disturb(self) -> None:
        """The caller must say so when it does anything that may wake a thread."""


class SkippingClock(Clock):
    def __init__(self, root: int, shared: SharedClock) -> None:
        """The tree must start with the environment that `shared` gives."""
        super().__init__(root)
        self._shared = shared
        self._asleep_until: float | None = None
        self._proved_at = self._woke_at = -math.inf
        self._woken: dict[int, float] = {}
        """For each thread, the last deadline at which it was signalled."""
        self._late = 0.0

    def now(self) -> float:
        return self._shared.now()

    @property
    def skipped(self) -> float:
        return self._shared.offset

    def snapshot(self) -> Snapshot:
        self.disturb()
        now = procfs.snapshot(self.root)
        if self._wake_overdue(now):
            now = procfs.snapshot(self.root)
        return replace(now, time=now.time + self.skipped, late=self._late)

    def skip(self, seconds: float, latest: Snapshot, at_known_locks: int) -> Snapshot | None:
        if self._asleep_until is None or time.monotonic() - self._proved_at > _PROOF_SECONDS:
            self._asleep_until = self._prove_asleep(latest, at_known_locks)
            self._proved_at = time.monotonic()
        if self._asleep_until is None:
            return None
        self._shared.advance_to(min(self.now() + seconds, self._asleep_until))
        if (now := self.now()) < self._asleep_until:
            return replace(latest, time=now)
        self.disturb()
        self._wake_overdue(latest)
        return None

    def pause(self, seconds: float) -> float:
        if not self.skipped:
            return seconds
        now = self.now()
        due = [deadline - now for deadline in self._shared.deadlines().values() if deadline > now]
        # A thread that was woken only to poll is asleep again within a millisecond.
        since_woken = time.monotonic() - self._woke_at
        return max(_SHORTEST_PAUSE, min(seconds, since_woken / 3, *due))

    def catch_up(self) -> None:
        if self._overdue():
            self._wake_overdue(procfs.snapshot(self.root))

    def disturb(self) -> None:
        self._asleep_until = None

    def _prove_asleep(self, latest: Snapshot, at_known_locks: int) -> float | None:
        """The earliest deadline in the tree, if nothing can happen before it.

        One snapshot is not a moment: a thread may wake one that was read before it, and fall
        asleep. But if no thread ran between two snapshots, all were asleep in between.
        """
        threads = latest.threads
        if not all(thread.state == "S" and thread.runs for thread in threads.values()):
            return None
        deadlines = self._shared.deadlines()
        # A timed wait that is not recorded may end at any moment.
        ends = [
            deadlines.get(tid, 0.0) for tid, thread in threads.items() if not thread.untimed_call
        ]
        if (
            min(ends, default=0.0) <= self.now()
            or self._shared.has_kernel_timer
            or outside.has_a_way_in(latest, at_known_locks)
            or procfs.snapshot(self.root).activity != latest.activity
        ):
            return None
        return min(ends)

    def _overdue(self) -> dict[int, float]:
        """Until the first skip, the kernel ends every wait on time by itself."""
        deadlines, now = self._shared.deadlines() if self.skipped else {}, self.now()
        return {tid: deadline for tid, deadline in deadlines.items() if deadline <= now}

    def _wake_overdue(self, latest: Snapshot) -> bool:
        """Only threads of the snapshot are signalled: the table may name one that was killed."""
        woke, late = False, 0.0
        for tid, deadline in self._overdue().items():
            thread = latest.threads.get(tid)
            if thread and thread.state == "S" and procfs.catches(thread.pid, WAKE_SIGNAL):
                self._shared.wake(thread.pid, tid)
                if self._woken.get(tid) != deadline:
                    self._woken[tid], late = deadline, max(late, self.now() - deadline)
                woke, self._woke_at = True, time.monotonic()
                self.disturb()
        self._late += late
        return woke
