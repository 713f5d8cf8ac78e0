"""Sweeps as pytest items."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..files.report import WORST_FIRST
from ..findings import Result, Verdict
from ..render.text import escape, explain
from ..scenario import Scenario
from ..sweeps import SWEEPS, case_with_id
from ..sweeps.preemptions import PREEMPTIONS
from ..sweeps.selection import select
from ..sweeps.space import Sweep
from ..triage.screening import Screening, time_limit
from .items import Item, ScenarioItem, add_family
from .options import option
from .target_run import OBSERVED, PRIORITY, SWEPT, TargetRun, overrides_for
from .verdicts import VERDICT

_CASE = re.compile(r"\w+/[\w:+.-]+")


def collect_sweeps(module: pytest.Module) -> Iterator[pytest.Item]:
    """A case is an item of its own only if -k names it in full."""
    for sweep in SWEEPS:
        if sweep is not PREEMPTIONS:  # It has an item of another kind.
            yield SweepItem.from_parent(module, name=sweep.name, sweep=sweep)
    for case_id in dict.fromkeys(_CASE.findall(module.config.option.keyword)):
        sweep_name = case_id.partition("/")[0]
        if sweep_name == PREEMPTIONS.name:
            continue
        for case in _copies_of(case_with_id(case_id), sweep_name, module.config):
            name = f"{sweep_name}/{case.name}"
            yield ScenarioItem.from_parent(module, name=name, regression=sweep_name, scenario=case)


def _copies_of(case: Scenario | None, sweep: str, config: pytest.Config) -> list[Scenario]:
    """One for each value of `--option`."""
    return list(overrides_for(config).spread(case, sweep)) if case else []


class SweepItem(Item):
    def __init__(self, *, sweep: Sweep, **node: Any) -> None:
        super().__init__(**node)
        self.sweep = sweep
        self.stash[PRIORITY] = lambda: sweep.budget
        self.add_marker("loaderguard")
        add_family(self, sweep.family)
        if self.config.pluginmanager.hasplugin("timeout"):  # Each case has its own deadline.
            self.add_marker(pytest.mark.timeout(0))

    def runtest(self) -> None:
        run, sweep = TargetRun.of(self.config), self.sweep
        is_thorough = bool(option(self.config, "--loader-thorough"))
        screening = Screening(
            sweep.name, run.session, run.judge, math.inf if is_thorough else time_limit()
        )
        chosen = select(sweep, run.session.capabilities, thorough=is_thorough)
        for cases in (chosen.costly, chosen.cheap):
            screening.run(self._spread(cases, run))
        # A baseline's entry has gone only if its own cases pass, so those are always listed.
        named = [screening.run_alone(case) for case in self._named_in_the_baseline(run)]
        count, alone = screening.conclude(sweep.family.value)
        results = [
            result
            for result in alone
            if result.findings or result.verdict is Verdict.INCONCLUSIVE or result in named
        ]
        self.stash[SWEPT] = count, results
        self.stash[OBSERVED] = screening.with_facts
        results = [self.under_fail_on(result, run.session) for result in results]
        if not any(result.verdict is Verdict.FAIL for result in results):
            self.fail_if_changed(screening.with_facts)
        self._end_with(count.verdict, count.detail, results)

    def _spread(self, cases: list[Scenario], run: TargetRun) -> list[Scenario]:
        capabilities, overrides = run.session.capabilities, run.session.target.overrides
        if not capabilities.varied:
            return cases
        copies = (copy for case in cases for copy in overrides.spread(case, self.sweep.name))
        adapted = map(capabilities.adapted, copies)
        return [case for case in adapted if not capabilities.why_unsupported(case)]

    def _named_in_the_baseline(self, run: TargetRun) -> Iterator[Scenario]:
        for entry in run.baseline.entries:
            for case_id in entry.catalogued:
                if case_id.startswith(f"{self.sweep.name}/"):
                    yield from _copies_of(case_with_id(case_id), self.sweep.name, self.config)

    def _end_with(self, counted: Verdict, detail: str, results: list[Result]) -> None:
        verdicts = {counted, *(result.verdict for result in results)}
        verdict = self.stash[VERDICT] = min(verdicts, key=WORST_FIRST.index)
        worst = [result for result in results if result.verdict is verdict]
        if verdict is Verdict.FAIL:
            failures = (f"{escape(result.id)}\n{explain(result)}" for result in worst)
            pytest.fail("\n\n".join([detail, *failures]), pytrace=False)
        reason = escape(f"{verdict}: {worst[0].reason if worst else detail}")
        if verdict is Verdict.KNOWN:
            pytest.xfail(reason)
        if verdict is not Verdict.PASS:
            raise pytest.skip.Exception(reason, _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.sweep.name
