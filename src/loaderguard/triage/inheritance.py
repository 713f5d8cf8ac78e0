"""Runs a target's bugs on the bare framework that it is built on."""

import threading
from dataclasses import replace

from ..core.errors import TargetError
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.session import Session
from ..targets.overrides import Overrides
from .inspector import Inspector
from .reproducer import RUNS_TO_RULE_OUT


class Frameworks:
    def __init__(self, inspector: Inspector, cancelled: threading.Event) -> None:
        self._inspector = inspector
        self._cancelled = cancelled
        self._lock = threading.Lock()
        self._sessions: dict[str, Session | None] = {}

    def has_it_too(self, occurrence: Occurrence, session: Session) -> bool:
        scenario, built_in = occurrence.result.scenario, session.target.built_in
        is_built_on_another = built_in and built_in.recipe and built_in.recipe.extends
        if session.target.is_built_in and not is_built_on_another:
            return False
        if (name := self._inspector.framework_under(session, scenario)) is None:
            return False
        with self._lock:
            if name not in self._sessions:
                self._sessions[name] = self._bare(name, session)
            if (bare := self._sessions[name]) is None:
                return False
            # The framework gets those of the target's own options that it has too.
            given = {name: values[0] for name, values in session.target.overrides.options.items()}
            given = {
                name: value
                for name, value in given.items()
                if name not in session.capabilities.pins
            }
            given.update(scenario.own_options)
            shared = {k: v for k, v in given.items() if k in bare.capabilities.parameters}
            runs = (
                bare.judge(replace(scenario, own_options=shared), "inherited")
                for _ in range(RUNS_TO_RULE_OUT)
            )
            return any(
                other.symptoms[0] == occurrence.symptoms[0]
                for result in runs
                for other in occurrences_in([result])
            )

    def _bare(self, name: str, session: Session) -> Session | None:
        target = replace(session.target, name=name, like=None, overrides=Overrides())
        try:
            return Session(target, wall_clock=session.wall_clock, cancelled=self._cancelled)
        except TargetError:  # The wrapper may be what makes the framework work at all.
            return None

    def close(self) -> None:
        for session in filter(None, self._sessions.values()):
            session.close()
