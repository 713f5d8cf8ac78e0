"""What a search does with a new failure: it shrinks it, confirms it and tries its script."""

import contextlib
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from .. import steps
from ..core.errors import UsageError, own_error
from ..findings import Kind
from ..judge.grouping import Group
from ..judge.history import History
from ..judge.titles import title_of
from ..render.scripts import NoScriptError, Plan
from ..run.connection import Cancelled
from ..run.guard import Guard
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..triage.inheritance import Frameworks
from ..triage.inspector import Inspector
from ..triage.script_writer import first_that_shows, plans_for, script_of
from ..triage.shrink import Shrinker
from ..triage.study import study
from .failures import REGRESSION, Failure
from .messages import Broke, Found, Send
from .races import steadier

_SHRINK_SECONDS = 20.0
_CONFIRM_SECONDS = 4.0
_STEADYING_TRIES = 30
_AT_ONCE = 4


class FollowUp:
    """A confirmation mostly waits on the wall clock, so it goes on beside the search."""

    def __init__(self, guard: Guard, send: Send, deadline: float) -> None:
        self._guard = guard
        self._send = send
        self._deadline = deadline
        self._inspector = Inspector()
        self._cancelled = threading.Event()
        self._frameworks = Frameworks(self._inspector, self._cancelled)
        self._threads = ThreadPoolExecutor(_AT_ONCE)
        self._confirmations: list[Future[None]] = []

    def begin(self, first: Failure) -> Failure:
        """Returns the failure as shrunk. Each stage is sent, as the campaign may end at any."""
        try:
            return self._follow(first)
        except UsageError:
            raise
        except Exception as error:
            self._send(Found(first))
            self._send(Broke(f"Following up {first.name}: {own_error(error)}"))
            return first

    def _follow(self, first: Failure) -> Failure:
        first_plans = self._plans_for(first)
        self._send(Found(_with_script(first, first_plans[0], None)))
        failure = self._shrunk(first)
        learned = study(Group([failure.occurrence]), self._guard, self._allowance(), trims=False)
        failure = replace(failure, conditions=learned.conditions, needs=learned.needs)
        if time.monotonic() < self._deadline:
            inherited = self._frameworks.has_it_too(failure.occurrence, self._guard)
            failure = replace(failure, inherited=inherited)
        plans = self._plans_for(failure)
        self._send(Found(_with_script(failure, plans[0], None)))
        forms = [(failure, plans), (replace(first, inherited=failure.inherited), first_plans)]
        self._confirmations.append(self._threads.submit(self._confirm, forms))
        return failure

    def finish(self) -> None:
        left = max(0, self._deadline - time.monotonic())
        for each in wait(self._confirmations, None if math.isinf(left) else left).done:
            each.result()

    def close(self) -> None:
        self._cancelled.set()
        self._threads.shutdown(cancel_futures=True)
        self._frameworks.close()

    def _plans_for(self, failure: Failure) -> list[Plan]:
        return plans_for(failure.occurrence, [], self._guard, self._inspector)

    def _shrunk(self, first: Failure) -> Failure:
        steady = self._steadied(first) if first.result.scenario.has(steps.Delay) else None
        smallest = self._smallest(steady or first)
        has_time, scenario = self._allowance(), smallest.result.scenario
        if all(self._shows(smallest, scenario) for _ in range(2) if has_time()):
            return smallest
        steady = self._steadied(smallest)
        return self._smallest(steady) if steady else smallest

    def _smallest(self, failure: Failure) -> Failure:
        fails = functools.partial(self._shows, failure)
        shrinker = Shrinker(failure.result.scenario, fails, self._allowance())
        scenario = shrinker.shrink(failure.result.findings[0].step)
        tries = range(3 if scenario != failure.result.scenario else 0)
        plays = (_again(failure, scenario, self._guard) for _ in tries)
        return next(filter(None, plays), failure)

    def _steadied(self, failure: Failure) -> Failure | None:
        """The same failure, with a delay that shows it five times running."""

        def profile(scenario: Scenario) -> History:
            return self._guard.play(scenario, REGRESSION, Mode.RECORD_LINES)[1]

        has_time = self._allowance()
        if not has_time():
            return None
        found = steadier(failure.result.scenario, failure.result.findings[0], profile)
        for scenario in itertools.islice(found, _STEADYING_TRIES):
            is_sure = all(has_time() and self._shows(failure, scenario) for _ in range(5))
            if is_sure and (again := _again(failure, scenario, self._guard)):
                return again
        return None

    def _allowance(self) -> Callable[[], bool]:
        """It leaves half of the time to what comes after. With no deadline there is no limit."""
        now = time.monotonic()
        most = math.inf if math.isinf(self._deadline) else _SHRINK_SECONDS
        stop = now + min(most, (self._deadline - now) / 2)
        return lambda: time.monotonic() < stop

    def _shows(self, failure: Failure, scenario: Scenario) -> bool:
        is_slow = failure.result.findings[0].kind in (Kind.HANG, Kind.STALL, Kind.SPIN)
        result = self._guard.judge(
            scenario, REGRESSION, Mode.STOP_AT_FIRST_STALL if is_slow else Mode.FULL
        )
        return failure.occurrence.again_in(result) is not None

    def _confirm(self, forms: list[tuple[Failure, list[Plan]]]) -> None:
        """The first form that comes back is the one to report."""
        with contextlib.suppress(Cancelled):
            for form, plans in forms:
                failure = self._in_fresh_interpreters(form)
                self._send(Found(_with_script(failure, plans[0], None)))
                if failure.reproduced:
                    with contextlib.suppress(NoScriptError):
                        plan, shows = first_that_shows(plans, self._cancelled)
                        self._send(Found(_with_script(failure, plan, shows)))
                    return

    def _in_fresh_interpreters(self, failure: Failure) -> Failure:
        """Play it five times, or fewer if each play is slow and the failure has shown."""
        reproduced, tries, stop = 0, 0, time.monotonic() + _CONFIRM_SECONDS
        target, capabilities = self._guard.target, self._guard.capabilities
        with Guard(
            target, capabilities, fresh=True, wall_clock=True, cancelled=self._cancelled
        ) as fresh:
            while tries < 5 and (time.monotonic() < stop or (not reproduced and tries < 3)):
                tries += 1
                reproduced += _again(failure, failure.result.scenario, fresh) is not None
        return replace(failure, reproduced=reproduced, tries=tries)


def _again(failure: Failure, scenario: Scenario, guard: Guard) -> Failure | None:
    again = failure.occurrence.again_in(guard.judge(scenario, REGRESSION))
    is_same = again and again.finding.kind is failure.occurrence.finding.kind
    return failure.as_in(again) if again and is_same else None


def _with_script(failure: Failure, plan: Plan, shows: bool | None) -> Failure:
    example = failure.occurrence
    with contextlib.suppress(NoScriptError):
        title = title_of(example, [], example.triggers | failure.needs)
        return replace(failure, script=script_of(plan, title, shows))
    return failure
