"""A scenario's steps as lines of Python, with a check at the one that fails."""

import itertools
from collections.abc import Iterator

from .. import steps
from ..capabilities import Capabilities
from ..findings import Finding, Kind, Rule
from ..ordering import state_after
from ..scenario import Scenario, tells_the_dataset
from .access import Access

_FILL_SECONDS = 0.5
_SPAWN_SECONDS = 8.0
_SPIN_SECONDS = 2.0
_DEADLOCK_SECONDS = 4.0
_CHECKS: dict[Rule | None, str] = {
    Rule.DRAWS: "check_draws()",
    Rule.RESHUFFLE: "require(epochs[-1] != epochs[-2], 'the shuffled order repeats')",
    Rule.EPOCH_NUMBER: "check_epoch_number(seen, told)",
    Rule.RANKS: "check_ranks(epochs)",
    Rule.CENSUS: "assert_no_growth(counts)",
}


class Program:
    def __init__(
        self, scenario: Scenario, finding: Finding, found: Capabilities, access: Access
    ) -> None:
        self._scenario = scenario
        self._finding = finding
        self._found = found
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
            yield from (*lines, _CHECKS[rule])
        elif rule is Rule.SURVIVED:
            yield from (*lines, "open(FOLDER + '/survived', 'w').close()")
        elif rule in (Rule.FLOOD, Rule.GLUT):
            yield from (*lines, "time.sleep(10)  # while it goes on")
        elif kind in (Kind.HANG, Kind.STALL):
            yield f"faulthandler.dump_traceback_later({self._patience():g}, exit=True)  # stuck:"
            yield from lines
            if not isinstance(step, steps.Exit):
                yield "faulthandler.cancel_dump_traceback_later()"
        elif kind is Kind.SPIN:
            yield from _watched_for_spin(step, lines)
        elif kind is Kind.OVERRUN:
            allowed = self._found.contract.read_ahead * self._scenario.options.batch_size
            yield "time.sleep(3)"
            yield f"require(len(logged('readers')) <= {allowed}, 'it reads on without limit')"
        else:
            yield from lines
            if self._scenario.keeps and kind is Kind.WRONG_DATA:
                yield "require(all(leaves(a) == b for a, b in kept), 'a kept batch has changed')"

    def _patience(self) -> float:
        contract = self._found.contract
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
        """Through the waits that follow, and then as long as the supervisor would have held it."""
        hold = self._steps[number]
        assert isinstance(hold, steps.Hold | steps.Delay)
        later = itertools.takewhile(lambda step: step != steps.Release(), self._steps[number + 1 :])
        waits = sum(
            isinstance(step, steps.Fill | steps.Pause | steps.KillWorker | steps.Signal)
            for step in later
        )
        watched = _SPIN_SECONDS if self._finding.kind is Kind.SPIN else 0
        return round(waits * self._fill_seconds + hold.seconds + 0.3 + watched, 2)

    def _build(self, number: int) -> str:
        builds = self._steps[: number + 1].count(steps.Build())
        return self._access.build(self._scenario, builds - 1)

    def _lines(self, number: int, step: steps.Step) -> list[str]:
        one_shot = self._found.rebuilt_each_epoch
        match step:
            case steps.IteratorStep():
                return self._iterator_lines(number, step)
            case steps.SupervisorStep():
                return self._supervisor_lines(number, step)
            case steps.Exit():
                return self._exit_lines(step)
            case steps.Fork():
                read = f"take(iter({self._build(0)}), [])" if step.reads else "gc.collect()"
                return [f"in_a_forked_child(lambda: {read})"]
            case steps.SetEpoch():
                return [f"told = {step.epoch}", *self._telling()]
            case steps.Close():
                return [f"{name}.close()" for name in self._closable(number)]
        resumes = ["seen = resumed = []"] if self._scenario.has(steps.Save) else []
        return {
            "build": [] if one_shot else [f"loader = {self._build(number)}", *resumes],
            "drop-loader": [] if one_shot else ["loader = None"],
            "save": ["state, so_far = pickle.dumps(loader.state_dict()), list(seen)"],
            "load": [
                "loader.load_state_dict(pickle.loads(state))",
                "seen = resumed = list(so_far)",
            ],
            "collect": ["gc.collect()"],
        }[step.name]

    def _telling(self) -> list[str]:
        if self._found.sets_epoch:
            return ["loader.set_epoch(told)"]
        options = self._found.options_for(self._scenario)
        return ["dataset.set_epoch(told)"] if tells_the_dataset(self._scenario, options) else []

    def _closable(self, number: int) -> list[str]:
        if self._found.closable:
            return ["loader"]
        return [_name(each) for each in sorted(state_after(self._steps[1:number]).iterators)]

    def _exit_lines(self, step: steps.Exit) -> list[str]:
        lines = []
        if self._finding.rule is Rule.DESCRIPTORS:
            lines.append("os.fstat(1), os.fstat(2), os.fstat(SENTINEL)")
        if self._finding.kind not in (Kind.HANG, Kind.STALL, Kind.ORPHAN, Kind.EXIT_NOISE):
            lines.append("open(FOLDER + '/reached-the-end', 'w').close()")
        leave = {
            "return": [],
            "raise": ["raise SystemExit('training failed')"],
            "sys.exit": [f"sys.exit({step.status})"],
            "SIGINT": [
                "sys.excepthook = lambda *_: None  # for our own KeyboardInterrupt",
                "os.killpg(os.getpid(), signal.SIGINT)",
                "time.sleep(1)",
            ],
        }
        by_signal = [f"os.kill(os.getpid(), signal.{step.how})", "time.sleep(1)"]
        return lines + leave.get(step.how, by_signal)

    def _iterator_lines(self, number: int, step: steps.IteratorStep) -> list[str]:
        name, seen = _name(step.iterator), "seen_by_second" if step.iterator else "seen"
        if isinstance(step, steps.Break):
            cycle = [f"cycle = [{name}]", "cycle.append(cycle)", "del cycle"] if step.cycle else []
            return [*cycle, f"{name} = None  # break"]
        if isinstance(step, steps.Next | steps.Finish):
            keep = ", keep=True" if step.keep else ""
            if isinstance(step, steps.Next):
                return [f"take({name}, {seen}, batches={step.batches}{keep})"]
            return [f"take({name}, {seen}{keep})  # to the end"]
        loader = self._build(number) if self._found.rebuilt_each_epoch else "loader"
        if self._scenario.has(steps.Save):
            return [f"{name}, {seen}, resumed = iter({loader}), resumed, []"]
        compared = self._finding.rule in (Rule.RESHUFFLE, Rule.RANKS) and not step.iterator
        start = f"{name}, {seen} = iter({loader}), []"
        return [start, "epochs.append(seen)"] if compared else [start]

    def _supervisor_lines(self, number: int, step: steps.SupervisorStep) -> list[str]:
        match step:
            case steps.Hold():
                seconds, stuck = self._hold_seconds(number), ", stuck=True" if step.stuck else ""
                return [f"hold('{step.at} of {step.sample}', seconds={seconds}{stuck})"]
            case steps.Delay():
                return [f"hold('line {step.line}', seconds={self._hold_seconds(number)})"]
            case steps.Release():
                return ["release()"]
            case steps.KillWorker():
                return [f"kill_a_worker(settle={self._fill_seconds:g})"]
            case steps.Signal():
                send = "killpg" if step.to == "group" else "kill"
                return [f"handle(signal.{step.signal}, os.{send})"]
            case steps.Census():
                return ["counts.append(census())"] if self._finding.rule is Rule.CENSUS else []
        return [f"time.sleep({self._fill_seconds:g})  # let prefetch fill"]


def _watched_for_spin(step: steps.Step, lines: list[str]) -> list[str]:
    start, check = "before = cpu_seconds()", "require(cpu_seconds() - before < {}, 'it spins')"
    if isinstance(step, steps.Pause):
        return [*lines, start, f"time.sleep({_SPIN_SECONDS:g})", check.format(0.15)]
    return [start, *lines, check.format(0.6)]


def _name(iterator: int) -> str:
    return "second" if iterator else "iterator"
