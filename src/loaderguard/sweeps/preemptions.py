"""Each thread is held at each line of the loader's own code, and then two threads at two lines.

The lines are known only from a run. So the points of this sweep are *scenes*: a run of one is its
profile, and gives the cases with one delay. A run of such a case gives those with two.
"""

import heapq
import itertools
import random
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..findings import Result
from ..judge.capabilities import Capabilities
from ..judge.history import History, Released
from ..protocol.events import Held
from ..regression import Family
from ..run.supervisor import Mode
from ..scenario import Scenario
from ..steps import (
    Break,
    Build,
    Close,
    DropLoader,
    Fill,
    Finish,
    Iter,
    Load,
    Next,
    Release,
    Reset,
    Save,
    Step,
)
from ..targets.overrides import Overrides
from ..triage.delays import Candidate, candidates_among, runs_in
from .space import KINDS, WORKERS, Point, Sweep, scenario_at

STAGES = PROFILES, LINES, PAIRS = "profiles", "lines", "pairs"

_AT_REST: list[Step] = [Iter(), Next(), Fill()]
_WOKEN: list[Step] = [*_AT_REST, Next(), Fill()]
_GO_ON: list[Step] = [Release(), Fill(), Finish()]
_SCENES: dict[str, list[Step]] = {
    "break": [*_WOKEN, Break(), Iter(), Next(), *_GO_ON],
    "end": [Fill(), Iter(), Finish(), Fill(), Reset(), Next(), *_GO_ON],
    "start": [Fill(), Iter(), Fill(), Reset(), Next(), *_GO_ON],
    "reset": [*_WOKEN, Reset(), Next(), *_GO_ON],
    "close": [*_WOKEN, Close(), Release(), Fill()],
    "full-buffer": [*_WOKEN, Finish(), Release()],
    "last-batch": [Fill(), Iter(), Next(), Fill(), Break(), Iter(), Next(), *_GO_ON],
    "error": [Fill(), Iter(), Finish(), Release()],
    "resume": [*_AT_REST, Next(), Save(), Fill(), Break(), Load(), Iter(), Next(), *_GO_ON],
    "build": [DropLoader(), Fill(), Build(), Iter(), Next(), *_GO_ON],
    "garbage": [Iter(), Next(), Break(cycle=True), Fill(), Iter(), Next(), Fill(), *_GO_ON],
}
"""Threads are held between the first wait and the release. The likeliest scenes come first."""
_DATASETS: dict[str, Point] = {
    "end": {"length": 24},
    "last-batch": {"length": 8},
    "error": {"length": 12, "failing": (9,)},
}
_SETUPS: list[Point] = [
    {"num_workers": 2},
    {"num_workers": 0},
    {"num_workers": 2, "persistent_workers": True},
    {"num_workers": 2, "worker_type": "thread"},
    *({"kind": kind, "num_workers": workers} for kind in KINDS["kind"][1:] for workers in (2, 0)),
    {"num_workers": 1},
]
_PATIENCE = 1.2
"""The seconds for which the first thread is held at most, which outlast a poll of one second."""

# A case of lower rank is run sooner. Each of these is added to the rank of the cases that it names.
_PAIR = 1
_LATER_HIT = 2
_AFTER_A_SHARED_LINE = 3
_NOTHING_SHARED = 6
_FAR_FROM_BLOCKING = 6
_SETUP_WITH_NO_NEW_LINE = 4
_MOST_JITTER = 2


def _scene(point: Point) -> Scenario | None:
    around = point["around"]
    return scenario_at(point, _SCENES[around], **_DATASETS.get(around, {"length": 60}))


PREEMPTIONS = Sweep(
    "sweep_preemptions",
    Family.FORK_THREAD_SAFETY,
    "Each thread is held at each line in turn (in fuzz, and with --thorough)",
    {"around": tuple(_SCENES), **KINDS, **WORKERS},
    _scene,
    budget=1000,
)


def scenes_for(capabilities: Capabilities, overrides: Overrides) -> list[Scenario]:
    scenes: dict[str, Scenario] = {}
    for setup, around in itertools.product(_SETUPS, _SCENES):
        case = PREEMPTIONS.case({**PREEMPTIONS.plainest, **setup, "around": around})
        for copy in overrides.spread(case, PREEMPTIONS.name) if case else ():
            scene = capabilities.adapted(copy)
            if not capabilities.why_unsupported(scene):
                scenes.setdefault(repr(replace(scene, name="")), scene)
    return list(scenes.values())


@dataclass(frozen=True, order=True)
class Case:
    rank: float
    stage: str = field(compare=False)
    scenario: Scenario = field(compare=False)
    held: Candidate | None = field(compare=False, default=None)

    @property
    def mode(self) -> Mode:
        """Lines are recorded only where more cases may follow from them."""
        is_read = self.stage == PROFILES or (self.held and self.held.around)
        return Mode.RECORD_LINES if is_read else Mode.SHORT_EXIT


class Preemptions:
    """The cases, likeliest first. Give the outcome of each to `learn`, which adds what follows."""

    def __init__(
        self, scenes: Sequence[Scenario], seed: int = 0, share: int = 0, shares: int = 1
    ) -> None:
        """Searches that run side by side each profile the scenes, and take a share of the lines."""
        self.listed: Counter[str] = Counter()
        """The cases of each stage that are known so far."""
        self._chance = random.Random(seed)
        self._share, self._shares = share, shares
        self._waiting: list[Case] = []
        self._seen: Counter[object] = Counter()
        self._profiled_lines: set[object] = set()
        self._unlisted: dict[object, list[Scenario]] = {}
        """The scenes of each setup, which wait for the profile of its first."""
        for scene in scenes:
            self._unlisted.setdefault(_setup_of(scene), []).append(scene)
        for rank, same_setup in enumerate(self._unlisted.values()):
            self._add(Case(rank, PROFILES, same_setup.pop(0)))

    def __iter__(self) -> Iterator[Case]:
        while self._waiting:
            yield heapq.heappop(self._waiting)

    def learn(self, case: Case, result: Result, history: History) -> Counter[str]:
        """Returns how many cases of each stage the run has added."""
        before = self.listed.copy()
        first, last = history.program.index(Fill()), history.program.index(Release())
        # A failure that comes only after the release leaves the lines before it worth a try.
        is_sound = all(finding.step > last for finding in result.findings)
        runs = [run for run in runs_in(history) if is_sound and first < run.event.step < last]
        if case.held:
            self._add_pairs(case, case.held, runs, history)
        elif case.stage == PROFILES:
            lines = {run.line for run in runs}
            self._add_profiles(case, is_new=not (is_sound and lines <= self._profiled_lines))
            self._profiled_lines |= lines
            self._add_lines(case, runs)
        return self.listed - before

    def _add_profiles(self, first: Case, *, is_new: bool) -> None:
        """A loader may take an option, and run the same code whatever its value."""
        rank = first.rank if is_new else first.rank + _SETUP_WITH_NO_NEW_LINE
        for number, scene in enumerate(self._unlisted.pop(_setup_of(first.scenario), ())):
            self._add(Case(rank + number / 100, PROFILES, scene))

    def _add_lines(self, profile: Case, runs: list[Candidate]) -> None:
        """A thread that is held at a line which shares nothing might as well be held at the next.

        Such a line is tried last and once for each scene's steps, in case the names mislead.
        """
        scene = profile.scenario
        in_this_scene: Counter[object] = Counter()
        for run in candidates_among(runs):
            once = run.line, tuple(scene.steps)
            is_ours = zlib.crc32(ascii(run.line).encode()) % self._shares == self._share
            if is_ours and (run.around or not self._seen[once]):
                rank = profile.rank + 1 + self._seen[run.line]
                rank += _LATER_HIT * in_this_scene[run.line]
                if not run.shared:
                    rank += _AFTER_A_SHARED_LINE if run.just_shared else _NOTHING_SHARED
                self._seen[once] += 1
                in_this_scene[run.line] += 1
                delayed = _named(run.applied_to(scene, _PATIENCE), run)
                rank += self._chance.uniform(0, _MOST_JITTER)
                self._add(Case(rank, LINES, delayed, run))
        self._seen.update(in_this_scene.keys())

    def _add_pairs(
        self, case: Case, first: Candidate, runs: list[Candidate], history: History
    ) -> None:
        """A second thread is held at a line that it ran while the first was, and released later."""
        held, released = history.first(Held), history.first(Released)
        if held is None or released is None:
            return
        window = range(history.events.index(held), history.events.index(released))
        others = [r for r in runs if r.index in window and r.thread != (held.pid, held.thread)]
        latest: dict[object, Candidate] = {}
        for run in candidates_among(others):
            if run.around & first.around:
                latest[run.line] = max(run, latest.get(run.line, run), key=lambda r: r.index)
        for run in latest.values():
            rank = case.rank + _PAIR + self._seen[first.line, run.line] / 2
            rank += 0 if run.is_before_blocking else _FAR_FROM_BLOCKING
            self._seen[first.line, run.line] += 1
            self._add(Case(rank, PAIRS, _named(run.applied_to(case.scenario), run)))

    def _add(self, case: Case) -> None:
        self.listed[case.stage] += 1
        heapq.heappush(self._waiting, case)


def _setup_of(scene: Scenario) -> object:
    return scene.options, scene.dataset.kind, tuple(scene.own_options.items())


def _named(case: Scenario, run: Candidate) -> Scenario:
    """A baseline knows a case by its scene, without the brackets, as an edit moves the lines."""
    file = re.sub(r"[^\w.]", "_", run.event.file.rpartition("/")[2])
    label = f"at:{file}:{run.event.line}.{run.position}.{run.hit}]"
    start = f"{case.name[:-1]}+" if case.name.endswith("]") else f"{case.name}["
    return replace(case, name=start + label)
