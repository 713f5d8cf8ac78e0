"""The sweep of preemptions as a pytest item."""

import re
import time
from collections import Counter
from collections.abc import Iterator

import pytest

from ..core.options import without_option_values
from ..files.sweep_count import SweepCount
from ..findings import Result, Verdict
from ..judge.occurrences import occurrences_in
from ..sweeps.preemptions import PREEMPTIONS, PROFILES, Preemptions, scenes_for
from ..triage.screening import Screening
from .options import option
from .sweep_items import SweepItem
from .target_run import SWEPT, TargetRun

_CASE = re.compile(rf"{PREEMPTIONS.name}/[\w:+.\[\]-]+")


def collect_preemptions(module: pytest.Module) -> Iterator[pytest.Item]:
    """The sweep is too costly for a run that is not thorough and does not ask for it."""
    keywords = module.config.option.keyword
    if option(module.config, "--loader-thorough") or "preemptions" in keywords:
        item = PreemptionItem.from_parent(module, name=PREEMPTIONS.name, sweep=PREEMPTIONS)
        item.extra_keyword_matches.update(_CASE.findall(keywords))
        yield item


class PreemptionItem(SweepItem):
    def runtest(self) -> None:
        run, started = TargetRun.of(self.config), time.monotonic()
        scenes = scenes_for(run.session.capabilities, run.session.target.overrides)
        if named := {_scene_of(case) for case in _CASE.findall(self.config.option.keyword)}:
            scenes = [scene for scene in scenes if _scene_of(scene.name) in named]
        screening = Screening(self.name, run.session, run.judge)
        failures: dict[tuple[str, str], Result] = {}
        counts: Counter[Verdict] = Counter()
        profiles, cases = [], Preemptions(scenes)
        for case in cases:
            result, history = run.session.run(case.scenario, self.name, case.mode)
            # Of a scene's cases that fail in one way, the first that always does is reported.
            if result.findings and _key_of(result) not in failures:
                unsteady = Result(self.name, case.scenario, Verdict.INCONCLUSIVE)
                result = screening.run_alone(case.scenario) or unsteady
                if result.findings:
                    failures.setdefault(_key_of(result), result)
            cases.learn(case, result, history)
            if case.stage == PROFILES and result.verdict is Verdict.PASS:
                profiles.append(result)  # No thread was held, so this is not counted as a pass.
            else:
                counts[Verdict.FAIL if result.findings else result.verdict] += 1
        count = SweepCount(
            self.name,
            self.sweep.family.value,
            counts.total(),
            passed=counts[Verdict.PASS],
            failed=counts[Verdict.FAIL],
            unsupported=counts[Verdict.UNSUPPORTED],
            unconfirmed=counts[Verdict.INCONCLUSIVE],
            seconds=round(time.monotonic() - started, 3),
        )
        # A baseline's entry has gone if its scenes pass, wherever their threads are held.
        listed = {case for entry in run.baseline.entries for case in entry.catalogued}
        listed -= {scene for scene, _ in failures}
        results = [*failures.values(), *(r for r in profiles if r.scenario_id in listed)]
        self.stash[SWEPT] = count, results
        self._end_with(count.verdict, count.detail, results)


def _key_of(failure: Result) -> tuple[str, str]:
    return failure.scenario_id, occurrences_in([failure])[0].keys[0]


def _scene_of(case: str) -> str:
    return without_option_values(case).rpartition("/")[2]
