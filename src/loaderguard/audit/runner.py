"""Plays the user's own loader, under the supervisor of `check` but with more patience.

A slow read, a long build and a large process are all normal here, and none is for the probe.
"""

from collections.abc import Callable
from dataclasses import asdict, replace

from ..judge import history as seen
from ..judge.audit.play import Play
from ..judge.capabilities import Capabilities
from ..judge.history import History, frame_key
from ..judge.tracebacks import printed_frames
from ..observe.clock import Clock
from ..observe.idle import IdlePeriod
from ..protocol.events import Event
from ..protocol.folder import RunFolder
from ..run import monitor
from ..run.event_reader import EventReader, RunOver
from ..run.executor import Executor
from ..run.gates import Gates
from ..run.reaper import ReaperHandle
from ..run.supervisor import Mode, Supervisor
from ..scenario import Scenario
from ..subject.audit.events import Delivered, Described, SampleRead, Tapped
from ..subject.audit.settings import Settings
from ..targets import Target

_NO_MEMORY_CAP = 1 << 30
_LONGEST_BUILD = 20
"""In units of `hang_after`, for an import or a build that is busy all the while."""
_MOST_READS_FOR_A_BATCH = 300_000


class AuditRunner(Executor):
    def __init__(self, target: Target, hang_after: float, on_tick: Callable[[int], None]) -> None:
        """`on_tick` is called often, with the number of batches that the play has given."""
        super().__init__(target, wall_clock=True)
        self._hang_after = hang_after
        self._on_tick = on_tick

    def audit(self, scenario: Scenario, settings: Settings, mode: Mode) -> Play:
        self._settings = settings
        history = self.run(scenario, Capabilities(), mode)
        return Play(history, settings.workers)

    def _reader(
        self, reaper: ReaperHandle, folder: RunFolder, history: History, mode: Mode
    ) -> EventReader:
        return _Recorder(reaper, folder, history, self._on_tick)

    def _supervisor(self, reader: EventReader, gates: Gates, mode: Mode) -> Supervisor:
        return _Supervisor(reader, gates, mode, self._hang_after)

    def _switches(self, scenario: Scenario, mode: Mode) -> dict[str, object]:
        own = {"audit": asdict(self._settings), "record_imports": False, "whole_exit": True}
        return super()._switches(scenario, mode) | own


class _Recorder(EventReader):
    def __init__(
        self,
        reaper: ReaperHandle,
        folder: RunFolder,
        history: History,
        on_tick: Callable[[int], None],
    ) -> None:
        super().__init__(reaper, Clock(reaper.pid), folder, history, _NO_MEMORY_CAP, monitor.AUDIT)
        self._on_tick = on_tick
        self._batches = self._reads_since_batch = 0

    def tick(self) -> IdlePeriod | None:
        self._on_tick(self._batches)
        return super().tick()

    def _give_up_if_hopeless(self) -> None:
        """The budget and the deadline bound a play, so it needs no limit on its time."""
        if not self.reaper.alive:
            reason = "the launcher was killed"
        elif self._reads_since_batch > _MOST_READS_FOR_A_BATCH:
            reason = f"{_MOST_READS_FOR_A_BATCH} samples were read, and no batch came of them"
        else:
            return
        self._append(seen.GaveUp(reason))
        raise RunOver

    def _follow(self, event: Event) -> None:
        super()._follow(event)
        if isinstance(event, SampleRead):
            self._reads_since_batch += 1
        elif isinstance(event, Delivered):
            self._batches, self._reads_since_batch = self._batches + 1, 0

    def finish(self) -> None:
        super().finish()
        history = self.history
        places = [e.place for e in history.events if isinstance(e, Described | Tapped) and e.place]
        places += (place for each in history.errors() for place in printed_frames(each.full_text))
        history.frames |= {frame_key(*each): self._stacks.resolver.frame(*each) for each in places}


class _Supervisor(Supervisor):
    def __init__(self, reader: EventReader, gates: Gates, mode: Mode, hang_after: float) -> None:
        super().__init__(reader, gates, mode)
        self._deadline = hang_after
        self._contract = replace(self._contract, stall_after=hang_after * _LONGEST_BUILD)

    def _is_past_deadline(self, idle: IdlePeriod) -> bool:
        if self._reader.step > 0:
            return idle.seconds >= self._deadline
        return max(idle.asleep_seconds, idle.seconds / _LONGEST_BUILD) >= self._deadline
