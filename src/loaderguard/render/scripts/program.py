"""A scenario's steps as lines of Python, with a check at the one that fails."""

import itertools
from collections.abc import Iterator

from ... import steps
from ...findings import Finding, Kind, Rule
from ...judge.capabilities import Capabilities
from ...scenario import Scenario
from ...steps.base import ScriptContext
from ...steps.iterator import variable_of
from ...steps.ordering import state_after
from .access import Access

_FILL_SECONDS = 0.5
_SPAWN_SECONDS = 8.0
_SPIN_SECONDS = 2.0
_DEADLOCK_SECONDS = 4.0
_CHECKS: dict[Rule | None, str] = {
    Rule.DRAWS: "check_draws()",
    Rule.RESHUFFLE: "require(epochs[-1] != epochs[-2], 'the shuffled order repeats')",
    Rule.NOT_SHUFFLED: "require(seen != sorted(seen), 'the samples are not shuffled')",
    Rule.NO_RECOVERY: "require(None not in seen, 'the new epoch failed too')",
    Rule.LOST_AFTER_ERROR: "require(seen[-1] is None or len(set(seen)) > {}, 'samples are lost')",
    Rule.EPOCH_NUMBER: "check_epoch_number(seen, told)",
    Rule.RANKS: "check_ranks(epochs)",
    Rule.CENSUS: "assert_no_growth(counts)",
}


class Program:
    def __init__(
        self, scenario: Scenario, finding: Finding, capabilities: Capabilities, access: Access
    ) -> None:
        self._scenario = scenario
        self._finding = finding
        self._capabilities = capabilities
        self._access = access
        self._steps = scenario.program
        self._spawns = scenario.options.multiprocessing_context in ("spawn", "forkserver")
        self._fill_seconds = _SPAWN_SECONDS if self._spawns else _FILL_SECONDS

    def lines(self) -> Iterator[str]:
        rule, numbered = self._finding.rule, list(enumerate(self._steps))
        if self._scenario.dataset.epoch_aware:
            yield "dataset = Samples()"
        if rule in (Rule.RESHUFFLE, Rule.RANKS):
            yield "epochs = []"
        if rule is Rule.CENSUS:
            yield "counts = []"
        if not self._scenario.leak_check or rule is not Rule.CENSUS:
            yield from (line for number, step in numbered for line in self._guarded(number, step))
            return
        rest = itertools.takewhile(lambda each: each[1] != steps.Build(), numbered[1:])
        yield "for cycle in range(1, 10):"
        for number, step in [numbered[0], *rest]:
            yield from (f"    {line}" for line in self._lines(number, step))
        yield from ("    if cycle % 3 == 0:", "        counts.append(census())", _CHECKS[rule])
        yield from self._lines(*numbered[-1])

    def _guarded(self, number: int, step: steps.Step) -> Iterator[str]:
        lines, kind, rule = self._lines(number, step), self._finding.kind, self._finding.rule
        if number != self._finding.step:
            yield from lines
        elif rule in _CHECKS:
            yield from (*lines, _CHECKS[rule].format(*self._finding.about))
        elif rule is Rule.SURVIVED:
            yield from (*lines, "open(FOLDER + '/survived', 'w').close()")
        elif rule in (Rule.FLOOD, Rule.MEMORY_LIMIT):
            yield from (*lines, "time.sleep(10)  # while it goes on")
        elif kind in (Kind.HANG, Kind.STALL):
            yield f"faulthandler.dump_traceback_later({self._patience():g}, exit=True)  # stuck:"
            yield from lines
            if not isinstance(step, steps.Exit):
                yield "faulthandler.cancel_dump_traceback_later()"
        elif kind is Kind.SPIN:
            yield from _watched_for_spin(step, lines)
        elif kind is Kind.OVERRUN:
            allowed = self._capabilities.contract.read_ahead * self._scenario.options.batch_size
            yield "time.sleep(3)"
            yield f"require(len(logged('readers')) <= {allowed}, 'it reads on without limit')"
        else:
            yield from lines
            if self._scenario.keeps and kind is Kind.WRONG_DATA:
                yield "require(all(leaves(a) == b for a, b in kept), 'a kept batch has changed')"

    def _patience(self) -> float:
        contract = self._capabilities.contract
        held = (_SPAWN_SECONDS if self._spawns else 0) + sum(
            self._hold_seconds(number)
            for number, step in enumerate(self._steps)
            if isinstance(step, steps.Hold | steps.Delay)
        )
        if self._finding.kind is Kind.STALL:
            return round(contract.stall_after + min(held, 1), 1)
        if self._finding.rule is Rule.DEADLOCK:
            return round(held + _DEADLOCK_SECONDS, 1)
        return round(held + contract.deadline(self._scenario.options.num_workers), 1)

    def _hold_seconds(self, number: int) -> float:
        """A hold lasts through the waits that follow, and then for its own seconds."""
        hold = self._steps[number]
        assert isinstance(hold, steps.Hold | steps.Delay)
        later = itertools.takewhile(lambda step: step != steps.Release(), self._steps[number + 1 :])
        waits = sum(
            2  # A signal has a wait before it and another after it.
            if isinstance(step, steps.Signal)
            else isinstance(step, steps.Fill | steps.Pause | steps.KillWorker)
            for step in later
        )
        watched = _SPIN_SECONDS if self._finding.kind is Kind.SPIN else 0
        return round(waits * self._fill_seconds + hold.seconds + 0.3 + watched, 2)

    def _build(self, number: int) -> str:
        builds = self._steps[: number + 1].count(steps.Build())
        return self._access.build(self._scenario, builds - 1)

    def _lines(self, number: int, step: steps.Step) -> list[str]:
        rule, is_hold = self._finding.rule, isinstance(step, steps.Hold | steps.Delay)
        context = ScriptContext(
            build=self._build(number),
            first_build=self._build(0),
            rebuilt_each_epoch=self._capabilities.rebuilt_each_epoch,
            closable=self._closable(number),
            has_set_epoch=self._has_set_epoch(),
            resumes=self._scenario.has(steps.Save),
            compares_epochs=rule in (Rule.RESHUFFLE, Rule.RANKS),
            counts_resources=rule is Rule.CENSUS,
            fill_seconds=self._fill_seconds,
            hold_seconds=self._hold_seconds(number) if is_hold else 0.0,
        )
        return [
            *(self._before_exit() if isinstance(step, steps.Exit) else []),
            *step.script(context),
        ]

    def _has_set_epoch(self) -> str | None:
        if self._capabilities.sets_epoch:
            return "loader"
        options = self._capabilities.options_for(self._scenario)
        return "dataset" if self._scenario.sets_epoch_on_dataset(options) else None

    def _closable(self, number: int) -> list[str]:
        if "close" in self._capabilities.methods:
            return ["loader"]
        return [variable_of(each) for each in sorted(state_after(self._steps[1:number]).iterators)]

    def _before_exit(self) -> Iterator[str]:
        if self._finding.rule is Rule.DESCRIPTORS:
            yield "os.fstat(1), os.fstat(2), os.fstat(SENTINEL)"
        if self._finding.kind not in (Kind.HANG, Kind.STALL, Kind.ORPHAN, Kind.EXIT_NOISE):
            yield "open(FOLDER + '/reached-the-end', 'w').close()"


def _watched_for_spin(step: steps.Step, lines: list[str]) -> list[str]:
    start, check = "before = cpu_seconds()", "require(cpu_seconds() - before < {}, 'it spins')"
    if isinstance(step, steps.Pause):
        return [*lines, start, f"time.sleep({_SPIN_SECONDS:g})", check.format(0.15)]
    return [start, *lines, check.format(0.6)]
