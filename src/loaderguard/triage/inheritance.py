"""Runs a target's bugs on the bare framework or pool that it is built on."""

import itertools
import re
import threading
from collections.abc import Iterable
from dataclasses import replace

from ..core.errors import TargetError
from ..core.stacks import Owner
from ..findings import Kind
from ..judge.occurrences import Occurrence, occurrences_in
from ..run.session import Session
from ..targets.overrides import Overrides
from .inspector import Inspector
from .reproducer import RUNS_TO_RULE_OUT, tries_of_a_race

_ANY_WAIT = re.compile(r"/threading\.py$|/asyncio/")
"""Every wait goes through these, so the innermost frame outside them says what is awaited."""


class Frameworks:
    def __init__(self, inspector: Inspector, cancelled: threading.Event) -> None:
        self._inspector = inspector
        self._cancelled = cancelled
        self._lock = threading.Lock()
        self._sessions: dict[str, Session | None] = {}

    def source_of(
        self, occurrence: Occurrence, session: Session, *, is_flaky: bool
    ) -> tuple[str, Occurrence] | None:
        """The built-in target underneath that has this bug too, and the bug as it shows there."""
        for name in self._inspector.targets_under(session, occurrence.result.scenario):
            with self._lock:
                if name not in self._sessions:
                    self._sessions[name] = self._bare(name, session)
                bare = self._sessions[name]
                tries = tries_of_a_race() if is_flaky else range(RUNS_TO_RULE_OUT)
                if bare and (found := _shown_on(bare, occurrence, session, tries)):
                    return name, found
        return None

    def _bare(self, name: str, session: Session) -> Session | None:
        target = replace(session.target, name=name, like=None, overrides=Overrides())
        try:
            return Session(target, wall_clock=session.wall_clock, cancelled=self._cancelled)
        except TargetError:  # The wrapper may be what makes the framework work at all.
            return None

    def close(self) -> None:
        for session in filter(None, self._sessions.values()):
            session.close()


def _shown_on(
    bare: Session, occurrence: Occurrence, session: Session, tries: Iterable[int]
) -> Occurrence | None:
    """The bare loader gets those of the target's own options that it has too."""
    scenario, pins = occurrence.result.scenario, session.capabilities.pins
    options = session.target.overrides.options
    given = {name: values[0] for name, values in options.items() if name not in pins}
    given.update(scenario.own_options)
    shared = {name: value for name, value in given.items() if name in bare.capabilities.parameters}
    is_a_framework = bare.target.built_in and bare.target.built_in.requirement
    symptom = _exact_symptom if is_a_framework else _symptom_in_the_pool
    for _ in tries:
        result = bare.judge(replace(scenario, own_options=shared), "inherited")
        for other in occurrences_in([result]):
            if symptom(other) == symptom(occurrence):
                return other
    return None


def _exact_symptom(occurrence: Occurrence) -> object:
    return occurrence.symptoms[0]


def _symptom_in_the_pool(occurrence: Occurrence) -> object:
    """The symptom less the loader's own function, as two loaders on one pool name theirs apart."""
    finding, printed = occurrence.finding, occurrence.signature.printed
    if finding.kind in (Kind.HANG, Kind.STALL):
        frames = next((stack.frames for stack in finding.stacks if stack.is_the_consumer), [])
        called = itertools.takewhile(lambda frame: frame.owner is Owner.PYTHON, frames)
        files = (frame.file for frame in called if not _ANY_WAIT.search(frame.file))
        return finding.kind, next(files, None)
    if printed:
        return finding.rule, printed.type
    if finding.details.error:
        return finding.rule, finding.details.error.partition(":")[0]
    return occurrence.symptoms[0]
