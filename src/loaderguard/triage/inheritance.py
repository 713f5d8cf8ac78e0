"""Plays a target's bugs on the bare framework that it is built on."""

import threading
from dataclasses import replace

from ..core.errors import TargetError
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.guard import Guard
from .inspector import Inspector

_TRIES = 2


class Frameworks:
    def __init__(self, inspector: Inspector, cancelled: threading.Event) -> None:
        self._inspector = inspector
        self._cancelled = cancelled
        self._lock = threading.Lock()
        self._guards: dict[str, Guard | None] = {}

    def has_it_too(self, occurrence: Occurrence, guard: Guard) -> bool:
        scenario, recipe = (
            occurrence.result.scenario,
            getattr(guard.target.built_in, "recipe", None),
        )
        if guard.target.is_built_in and not (recipe and recipe.extends):
            return False
        if (name := self._inspector.framework_under(guard, scenario)) is None:
            return False
        with self._lock:
            if name not in self._guards:
                self._guards[name] = self._bare(name, guard)
            if (bare := self._guards[name]) is None:
                return False
            plays = (bare.judge(scenario, "inherited") for _ in range(_TRIES))
            return any(
                each.symptoms[0] == occurrence.symptoms[0]
                for result in plays
                for each in occurrences_in([result])
            )

    def _bare(self, name: str, guard: Guard) -> Guard | None:
        target = replace(guard.target, name=name, like=None)
        try:
            return Guard(target, wall_clock=guard.wall_clock, cancelled=self._cancelled)
        except TargetError:  # The wrapper may be what makes the framework work at all.
            return None

    def close(self) -> None:
        for guard in filter(None, self._guards.values()):
            guard.close()
