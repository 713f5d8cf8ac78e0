"""The one path from a scenario to its result, for regressions and state machines alike."""

import time
from typing import Self

from .capabilities import Capabilities
from .checkers import check
from .findings import Result, Verdict
from .preflight import preflight
from .scenario import Scenario
from .supervisor import Supervisor
from .targets import Target


class Guard:
    def __init__(
        self, target: Target, capabilities: Capabilities | None = None, *, fresh: bool = False
    ) -> None:
        self.target = target
        self.fresh = fresh
        self.capabilities = capabilities or preflight(target)
        preload = [] if fresh else target.preloadable(self.capabilities.frameworks)
        self._supervisor = Supervisor(target, preload=preload, fresh=fresh)

    def judge(self, scenario: Scenario, regression: str) -> Result:
        if reason := self.capabilities.why_unsupported(scenario):
            return Result(regression, scenario, Verdict.UNSUPPORTED, reason=reason)
        started = time.monotonic()
        history = self._supervisor.play(
            self.capabilities.fitted(scenario), self.capabilities.contract
        )
        if history.first("loaded") is None:
            history.doubt = history.doubt or "the target loaded in the preflight, but not this time"
        findings = check(history, self.capabilities) if history.first("loaded") else []
        if findings:
            verdict, reason = Verdict.FAIL, None
        elif history.doubt:
            verdict, reason = Verdict.INCONCLUSIVE, history.doubt
        elif history.inexpressible:
            verdict, reason = Verdict.UNSUPPORTED, history.inexpressible
        else:
            verdict = Verdict.PASS
        return Result(regression, scenario, verdict, time.monotonic() - started, findings, reason)

    def close(self) -> None:
        self._supervisor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
