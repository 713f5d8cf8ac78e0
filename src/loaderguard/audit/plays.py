"""Plays scenarios on the user's loader, and keeps count of the budget."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import TargetError
from ..judge.audit.lifecycle import own_failure
from ..judge.audit.play import Play, label_of
from ..judge.audit.reference import Reference
from ..judge.history import PassedDeadline
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..subject.audit.events import Described
from ..subject.audit.settings import Settings
from ..targets import Target
from . import scenarios
from .runner import AuditRunner

_EPOCHS_IN_BUDGET = 10


@dataclass(frozen=True)
class Limits:
    batches: int = 1000
    seconds: float = 60.0
    hang_after: float = 20.0
    workers: int | None = None
    world_size: int | None = None


class Plays:
    def __init__(self, target: Target, limits: Limits, show: Callable[[float, str], None]) -> None:
        """`show` is given the seconds of the budget that are spent, and what is going on."""
        self.target, self.limits = target, limits
        self.spent = 0.0
        self._settings = Settings(limits.batches, limits.seconds / _EPOCHS_IN_BUDGET)
        self._doing = ""
        self._executor = AuditRunner(
            target, limits.hang_after, lambda n: show(self.spent, f"{self._doing}: {n} batches")
        )

    def close(self) -> None:
        self._executor.close()

    def play(
        self, doing: str, scenario: Scenario, mode: Mode = Mode.STOP_BEFORE_EXIT, /, **changes: Any
    ) -> Play:
        settings = replace(self._settings, **changes)
        self._doing = f"{doing}, {label_of(settings.workers)}"
        play = self._executor.audit(scenario, settings, mode)
        self.spent += play.seconds
        return play

    def build(self) -> Play:
        """Find out what the function returns, and from then on fork from its frameworks."""
        play = self.play("building", scenarios.BUILD)
        if not play.history.has(Described):
            self.refuse_if_it_fails(play)
            return play
        first = play.described
        self._executor.preload(first.frameworks)
        if first.workers is None or first.loader_class:
            # A framework's loader may be built on import, or only when an epoch starts.
            again = self.play("building", scenarios.FIRST_BATCH) if first.frameworks else play
            play = again if again.history.has(Described) else play
        self._settings = replace(self._settings, loader_class=play.described.loader_class)
        return play

    def reference(self, *counts: int) -> Reference | None:
        """With the first of these counts of workers that the loader can be read with."""
        for workers in counts:
            play = self.play("two epochs", scenarios.TWO_EPOCHS, workers=workers)
            if play.has_read_an_epoch and (other := self.pinned(workers)).has_read_an_epoch:
                return Reference(play, other)
            if play.history.has(PassedDeadline):  # Another count would only cost that wait again.
                break
        return None

    def pinned(self, workers: int | None) -> Play:
        return self.play("other draws", scenarios.ONE_EPOCH, workers=workers, pins_draws=True)

    def refuse_if_it_fails(self, play: Play, for_whom: str = "") -> None:
        if failure := own_failure(play):
            raise TargetError(f"{self.target.name}{for_whom}: {failure}")
