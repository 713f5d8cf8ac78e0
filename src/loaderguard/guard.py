"""The one path from a scenario to its result, for regressions and state machines alike."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from .capabilities import Capabilities
from .checkers import check
from .findings import Result, Verdict
from .history import History
from .preflight import preflight
from .scenario import Scenario
from .steps import Delay
from .subject.link import line_gate
from .supervisor import Manner, Supervisor
from .targets import Target
from .timeline import timeline_of

_HASTY_SECONDS = 0.6
_SMALLEST_SHM = 64 << 20
_AMPLE_SHM = 1 << 30
_NO_ROOM = ("No space left on device", "insufficient shared memory", "out of shared memory")


class Guard:
    def __init__(
        self, target: Target, capabilities: Capabilities | None = None, *, fresh: bool = False
    ) -> None:
        self.target = target
        self.fresh = fresh
        self._supervisor = Supervisor(target, fresh=fresh)
        try:
            self.capabilities = capabilities or preflight(target, self._supervisor)
        except BaseException:
            self.close()
            raise
        self._supervisor.preload(self.capabilities.frameworks)

    @property
    def scratch(self) -> Path | None:
        return self._supervisor.scratch

    def judge(
        self, scenario: Scenario, regression: str, manner: Manner = Manner.THOROUGH
    ) -> Result:
        return self.play(scenario, regression, manner)[0]

    def play(self, scenario: Scenario, regression: str, manner: Manner) -> tuple[Result, History]:
        if reason := self.capabilities.why_unsupported(scenario) or _too_large(scenario):
            return Result(regression, scenario, Verdict.UNSUPPORTED, reason=reason), History(
                scenario
            )
        started = time.monotonic()
        contract = self.capabilities.contract
        if manner is Manner.HASTY:
            contract = replace(contract, stall_after=_HASTY_SECONDS, linger=_HASTY_SECONDS)
        history = self._supervisor.play(self.capabilities.fitted(scenario), contract, manner)
        findings = check(history, self.capabilities) if history.first("loaded") else []
        if findings and _ran_out_of_room(history):
            findings, history.doubt = [], "the disk or /dev/shm is full; give it 1 GiB or more"
        verdict, reason = (Verdict.FAIL, None) if findings else _short_of_failure(history)
        seconds, timeline = time.monotonic() - started, timeline_of(history) if findings else []
        return Result(regression, scenario, verdict, seconds, findings, reason, timeline), history

    def close(self) -> None:
        self._supervisor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def capabilities_of(target: Target) -> Capabilities:
    with Guard(target) as guard:
        return guard.capabilities


def _too_large(scenario: Scenario) -> str | None:
    options, dataset = scenario.options, scenario.dataset
    in_flight = 3 * options.num_workers * options.batch_size * dataset.array_bytes
    if in_flight > _SMALLEST_SHM and in_flight > shutil.disk_usage("/dev/shm").total:
        return "/dev/shm is too small for its batches"
    return None


def _ran_out_of_room(history: History) -> bool:
    """A container's /dev/shm is 64 MB unless it asks for more, which is no fault of the loader."""
    said = [history.output.decode("latin-1"), *(e["full_text"] for e in history.of_kind("error"))]
    if any("Bus error" in text for text in said):  # from a page that it could not back
        return shutil.disk_usage("/dev/shm").total < _AMPLE_SHM
    return any(words in text for text in said for words in _NO_ROOM)


def _short_of_failure(history: History) -> tuple[Verdict, str | None]:
    if history.doubt:
        return Verdict.INCONCLUSIVE, history.doubt
    if history.first("loaded") is None:
        return Verdict.INCONCLUSIVE, "the target loaded in the preflight, but not this time"
    if history.inexpressible:
        return Verdict.UNSUPPORTED, history.inexpressible
    dataset = history.scenario.dataset
    if dataset.exiting and not history.first("killed"):
        return Verdict.UNSUPPORTED, "no worker process is there to end"
    if dataset.epoch_aware and not history.first("epoch-set"):
        return Verdict.UNSUPPORTED, "the loader passes no set_epoch on to its dataset"
    reached = {event["gate"] for event in history.of_kind("held")}
    for number, step in enumerate(history.scenario.program):
        if isinstance(step, Delay) and line_gate(number) not in reached:
            return Verdict.PASS, f"no thread reached {step.file}:{step.line}; has the code moved?"
    return Verdict.PASS, None
