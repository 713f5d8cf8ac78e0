"""Plays and judges scenarios on one target, for regressions and state machines alike."""

import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from ..findings import Result, Verdict
from ..judge.capabilities import Capabilities
from ..judge.history import History
from ..judge.timeline import timeline_of
from ..judge.verdict import judge
from ..observe.linux.machine import shared_memory_bytes
from ..scenario import Scenario
from ..targets import Target
from .preflight import preflight
from .runner import Runner
from .supervisor import Mode

_SHORT_STALL_SECONDS = 0.6
_SMALLEST_SHM = 64 << 20


class Guard:
    def __init__(
        self,
        target: Target,
        capabilities: Capabilities | None = None,
        *,
        fresh: bool = False,
        wall_clock: bool = False,
        cancelled: threading.Event | None = None,
    ) -> None:
        """Without `capabilities` the preflight finds them, or raises a TargetError."""
        self.target = target
        self.fresh = fresh
        self.wall_clock = wall_clock
        wall_clock |= bool(capabilities and capabilities.why_no_clock)
        self._runner = Runner(target, fresh=fresh, wall_clock=wall_clock, cancelled=cancelled)
        try:
            self.capabilities = capabilities or preflight(target, self._runner)
        except BaseException:
            self.close()
            raise
        self._runner.preload(self.capabilities.frameworks)
        self._runner.preload_also(self.capabilities.imports)

    @property
    def scratch(self) -> Path | None:
        return self._runner.scratch

    def without_shortcuts(self, cancelled: threading.Event) -> "Guard":
        """Another guard for the same target, to confirm what this one finds."""
        return Guard(
            self.target,
            replace(self.capabilities, imports=[]),
            fresh=self.fresh,
            wall_clock=True,
            cancelled=cancelled,
        )

    def judge(self, scenario: Scenario, regression: str, mode: Mode = Mode.FULL) -> Result:
        return self.play(scenario, regression, mode)[0]

    def play(self, scenario: Scenario, regression: str, mode: Mode) -> tuple[Result, History]:
        capabilities = self.capabilities
        if reason := capabilities.why_unsupported(scenario) or _too_large(scenario):
            unplayed = History(scenario, capabilities)
            return Result(regression, scenario, Verdict.UNSUPPORTED, reason=reason), unplayed
        if mode is Mode.STOP_AT_FIRST_STALL:
            short = _SHORT_STALL_SECONDS
            contract = replace(capabilities.contract, stall_after=short, linger=short)
            capabilities = replace(capabilities, contract=contract)
        started = time.monotonic()
        history = self._runner.play(capabilities.fitted(scenario), capabilities, mode)
        judged = judge(history)
        result = Result(
            regression,
            scenario,
            judged.verdict,
            round(time.monotonic() - started, 3),
            judged.findings,
            judged.reason,
            timeline_of(history) if judged.findings else [],
            round(history.skipped, 3),
        )
        return result, history

    def close(self) -> None:
        self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _too_large(scenario: Scenario) -> str | None:
    options, dataset = scenario.options, scenario.dataset
    in_flight = 3 * options.num_workers * options.batch_size * dataset.array_bytes
    if in_flight > _SMALLEST_SHM and in_flight > shared_memory_bytes():
        return "/dev/shm is too small for its batches"
    return None
