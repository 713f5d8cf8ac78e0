"""Runs and judges scenarios on one target, for regressions and state machines alike."""

import errno
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from ..core.errors import TargetError, own_error
from ..core.fields import as_json
from ..findings import Finding, Result, Verdict
from ..judge.capabilities import Capabilities
from ..judge.facts import facts_in
from ..judge.history import History
from ..judge.occurrences import occurrences_in
from ..judge.second_look import after_second_look, longer_scenario
from ..judge.shortage import FULL_TMPDIR, too_few_descriptors
from ..judge.timeline import timeline_of
from ..judge.verdict import Judgement, judge
from ..observe.linux.machine import descriptor_limit, shared_memory_bytes
from ..scenario import Scenario
from ..targets import Target
from .executor import Executor
from .preflight import preflight
from .supervisor import Mode

_SHORT_STALL_SECONDS = 0.6
_SMALLEST_SHM = 64 << 20


class Session:
    def __init__(
        self,
        target: Target,
        capabilities: Capabilities | None = None,
        *,
        fresh: bool = False,
        wall_clock: bool = False,
        cancelled: threading.Event | None = None,
        warm_server: str | None = None,
    ) -> None:
        """Without `capabilities` the preflight finds them, or raises a TargetError.

        `warm_server` is that of a session that outlives this one, and whose target has the same
        interpreter and import path. It must have the imports that `capabilities` names, or else
        numpy alone.
        """
        self.fresh = fresh
        self.wall_clock = wall_clock
        wall_clock |= bool(capabilities and capabilities.why_no_clock)
        self._executor = Executor(target, fresh=fresh, wall_clock=wall_clock, cancelled=cancelled)
        if capabilities is None:
            self._executor.preload_numpy()
            self._executor.borrow(warm_server)
        try:
            self.capabilities = capabilities or preflight(target, self._executor)
        except BaseException:
            self.close()
            raise
        self.target = replace(target, like=target.like or self.capabilities.base)
        self._executor.preload(self.capabilities.frameworks)
        self._executor.preload_also(self.capabilities.imports)
        if capabilities is not None:
            self._executor.borrow(warm_server)

    @property
    def warm_server(self) -> str | None:
        return self._executor.warm_server

    def warm_up(self) -> None:
        """Start the fork server now, so that other sessions can share it."""
        if not self.fresh:
            self._executor.start()

    def another(self, cancelled: threading.Event) -> "Session":
        """A session for another thread. It shares this one's fork server, if that is running."""
        return Session(
            self.target,
            self.capabilities,
            fresh=self.fresh,
            wall_clock=self.wall_clock,
            cancelled=cancelled,
            warm_server=self.warm_server,
        )

    def without_shortcuts(self, cancelled: threading.Event) -> "Session":
        """Another session for the same target, to confirm what this one finds."""
        return Session(
            self.target,
            replace(self.capabilities, imports=[]),
            fresh=self.fresh,
            wall_clock=True,
            cancelled=cancelled,
        )

    def judge(self, scenario: Scenario, regression: str, mode: Mode = Mode.FULL) -> Result:
        return self.run(scenario, regression, mode)[0]

    def run(self, scenario: Scenario, regression: str, mode: Mode) -> tuple[Result, History]:
        return self.run_under(self.capabilities, scenario, regression, mode)

    def run_under(
        self, capabilities: Capabilities, scenario: Scenario, regression: str, mode: Mode
    ) -> tuple[Result, History]:
        """As `run`, with other capabilities than the target's own."""
        scenario = capabilities.adapted(scenario)
        if reason := capabilities.why_unsupported(scenario) or _too_large(scenario, self.target):
            not_run = History(scenario, capabilities)
            judged = Judgement(Verdict.UNSUPPORTED, reason=reason)
            return _result_of(regression, scenario, not_run, judged), not_run
        if mode is Mode.STOP_AT_FIRST_STALL:
            short = _SHORT_STALL_SECONDS
            contract = replace(capabilities.contract, stall_after=short, linger=short)
            capabilities = replace(capabilities, contract=contract)
        started = time.monotonic()
        try:
            history = self._executor.run(capabilities.fitted(scenario), capabilities, mode)
            judged = judge(history)
            looks_again = mode in (Mode.FULL, Mode.SHORT_EXIT, Mode.RECORD_NEW_LINES)
            if looks_again and (longer := longer_scenario(history, judged.findings)):
                second = judge(self._executor.run(longer, capabilities, mode))
                judged = after_second_look(history, judged, second)
            result = _result_of(regression, scenario, history, judged)
            occurrences_in([result])  # Every later stage groups it, where an error would cost more.
        except TargetError:
            raise
        except Exception as error:
            reason = _shortage(error) or own_error(error)
            history, judged = History(scenario), Judgement(Verdict.INCONCLUSIVE, reason=reason)
            result = _result_of(regression, scenario, history, judged)
        return replace(result, seconds=round(time.monotonic() - started, 3)), history

    def screen(
        self, cases: Sequence[Scenario], sweep: str, stop_at: float
    ) -> list[tuple[Result, bool]]:
        """Judge the first few of the cases, or all, in one process. A failure is only a suspicion.

        The cases must be adapted and supported. Each result says whether its case got to its end.
        """
        fitted = [self.capabilities.fitted(case) for case in cases]
        histories = self._executor.run_cases(fitted, self.capabilities, stop_at)
        screened = []
        for case, history in zip(cases, histories, strict=False):
            judged, has_ended = judge(history), history.last_step == len(history.program) - 1
            verdict = judged.verdict if has_ended or judged.findings else Verdict.INCONCLUSIVE
            result = Result(sweep, case, verdict, findings=judged.findings, reason=judged.reason)
            facts = facts_in(history, judged.findings)
            screened.append((replace(result, facts=facts), has_ended))
        return screened

    def history_of(self, scenario: Scenario) -> History:
        """Run the scenario as it is, whatever the target is known to support, and judge nothing."""
        fitted = self.capabilities.fitted(self.capabilities.adapted(scenario))
        return self._executor.run(fitted, self.capabilities, Mode.STOP_AT_FIRST_STALL)

    def close(self) -> None:
        self._executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _result_of(regression: str, scenario: Scenario, history: History, judged: Judgement) -> Result:
    """The target's text is made valid Unicode here, so that it is the same in every process."""
    return Result(
        regression,
        scenario,
        judged.verdict,
        findings=[Finding.from_json(finding.to_json()) for finding in judged.findings],
        reason=as_json(judged.reason),
        timeline=timeline_of(history) if judged.findings else [],
        skipped=round(history.skipped, 3),
        facts=facts_in(history, judged.findings),
    )


def _shortage(error: Exception) -> str | None:
    if not isinstance(error, OSError):
        return None
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return too_few_descriptors(descriptor_limit())
    return FULL_TMPDIR if error.errno in (errno.ENOSPC, errno.EDQUOT) else None


def _too_large(scenario: Scenario, target: Target) -> str | None:
    options, dataset = scenario.options, scenario.dataset
    in_flight = 3 * options.num_workers * options.batch_size * dataset.array_bytes
    if in_flight > _SMALLEST_SHM and in_flight > shared_memory_bytes():
        return "/dev/shm is too small for its batches"
    if 2 * scenario.bytes_at_once >> 20 >= target.memory_cap:  # Collating makes a second copy.
        return "one of its batches would pass the memory cap"
    return None
