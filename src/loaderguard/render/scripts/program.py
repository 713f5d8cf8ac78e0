"""A script's main part: the scenario's steps, with the check around and between them."""

import itertools
import math
import re
from collections.abc import Sequence

from ... import steps
from ...core.native import source_of_native_call
from ...core.predicates import AsRecorded, Measure, Reading, Steady
from ...core.timeline import MarkType
from ...findings import Kind
from ...judge.history import Resource
from ...steps.base import ScriptContext
from ...steps.iterator import variable_of
from ...steps.ordering import state_after
from .access import Access
from .check_lines import CheckLines
from .leaks import leak_body
from .parent import is_judged_from_outside
from .plan import Plan, block
from .predicates import check_for
from .ranks import ranks_body
from .recorded import check_of_a_change

_METHOD = re.compile(r"\b(loader|other|iterator|second)\.(close|reset)\(\)")


class Program:
    def __init__(self, plan: Plan, access: Access) -> None:
        self._plan = plan
        self._access = access
        self.check = CheckLines(0)  # A leak's check is made of steps, which ask what the check is.
        self.check = self._chosen_check()

    def lines(self) -> list[str]:
        check, plan = self.check, self._plan
        if check.body is not None:
            return list(check.body)
        numbers = range(check.last_step + 1)
        if plan.scenario.leak_check and is_judged_from_outside(plan):
            cycle = self._lines_of(range(plan.program.index(steps.Build(), 1)))
            rounds = plan.program.count(steps.Build())
            return [*block(f"for _ in range({rounds}):", *cycle), "gc.collect()", *check.after]
        if check.wrapped_from is None:
            return [*self._lines_of(numbers), *check.after]
        first, wrapped = numbers[: check.wrapped_from], numbers[check.wrapped_from :]
        body = self._step(wrapped[0])
        for number in wrapped[1:]:
            body += [*check.before.get(number, []), *self._step(number)]
        before = check.before.get(check.wrapped_from, [])
        return [*self._lines_of(first), *before, *check.wrap(body), *check.after]

    def _chosen_check(self) -> CheckLines:
        plan = self._plan
        if isinstance(plan.predicate, AsRecorded):
            return check_of_a_change(plan, plan.predicate)
        if plan.scenario.ranks:
            body = ranks_body(plan, self._access, _lines_of_a_rank)
            return CheckLines(len(plan.program) - 1, body=body)
        if isinstance(plan.predicate, Steady):
            return CheckLines(
                plan.finding.step, body=leak_body(plan, plan.predicate, self._lines_of)
            )
        return check_for(plan, self._access)

    def _lines_of(self, numbers: Sequence[int]) -> list[str]:
        return [line for number in numbers for line in self._tolerant(number)]

    def _tolerant(self, number: int) -> list[str]:
        lines = self._step(number)
        if lines and self.check.around:
            lines = block(f"with {self.check.around}:", *lines)
        elif lines and self._may_raise(number):
            lines = block("with contextlib.suppress(Exception):", *lines)
        wait = [f"time.sleep({self._plan.fill_seconds:g})"] if self._waits_before(number) else []
        return [*wait, *self.check.before.get(number, []), *lines]

    def _waits_before(self, number: int) -> bool:
        """A script runs its steps faster than the harness, so prefetch has less time to fill."""
        plan, step = self._plan, self._plan.program[number]
        is_at_work = isinstance(plan.program[number - 1], steps.Iter | steps.Reset | steps.Next)
        stops_it = step.shuts_down or isinstance(step, steps.Reset | steps.Save)
        is_stuck = number == plan.finding.step and plan.finding.kind in (Kind.HANG, Kind.STALL)
        return is_at_work and stops_it and not plan.holds and (is_stuck or plan.is_cautious)

    def _may_raise(self, number: int) -> bool:
        """Whether the step raised in the harness's run, or might in a correct loader."""
        plan, step = self._plan, self._plan.program[number]
        marks = plan.occurrence.result.timeline
        if any(mark.what is MarkType.ERROR and mark.step == number for mark in marks):
            return True
        if isinstance(step, steps.TimeOut) or (
            plan.fails_elsewhere and number and not step.shuts_down
        ):
            return True
        if not plan.loses_a_worker:
            return plan.has_faults and isinstance(step, steps.Next | steps.Finish)
        # A signal handler may report a worker's death in any step that follows it.
        deaths = (steps.KillWorker, steps.Signal)
        has_died = any(isinstance(step, deaths) for step in plan.program[: number + 1])
        may_have_exited = bool(plan.scenario.dataset.exiting) and number > 1
        return (has_died or may_have_exited) and not isinstance(step, steps.Exit)

    def _step(self, number: int) -> list[str]:
        plan, step = self._plan, self._plan.program[number]
        takes_the_rest = number == self.check.last_step and self.check.reads_to_the_end
        if takes_the_rest and isinstance(step, steps.Next):
            step = steps.Finish(step.iterator)
        build, first = plan.program[: number + 1].count(steps.Build()) - 1, self._access.build(0)
        context = ScriptContext(
            build=self._access.build(build),
            first_build=first,
            build_second=first.replace("Numbers()", "Others()")
            if plan.measures(Measure.FOREIGN_BATCHES)
            else first,
            factory="adapter.factory" if self._access.through_adapter else first.partition("(")[0],
            state=state_after(plan.program[1:number]),
            native_call=source_of_native_call(plan.capabilities.frameworks),
            rebuilt_each_epoch=plan.capabilities.rebuilt_each_epoch,
            closable=self._closable(number),
            has_set_epoch=self._has_set_epoch(),
            fill_seconds=plan.fill_seconds,
            is_plain_iterator=plan.inspection.is_plain_iterator,
            most_batches=self._most_batches(),
            each_batch=self.check.each_batch.get(number, ()),
            resets=self._resets_at(number),
            is_its_own_iterator=not {"__iter__", "__getitem__"} & set(plan.capabilities.methods),
            is_asynchronous=plan.capabilities.is_asynchronous,
            delays=sum(isinstance(earlier, steps.Delay) for earlier in plan.program[:number]),
        )
        lines = [self._with_its_own_names(line) for line in step.script(context)]
        if (
            isinstance(step, steps.Iter | steps.Reset)
            and plan.occurrence.signature.leaking == Resource.ITERATORS
        ):
            lines.append(f"alive.add({variable_of(step.iterator)})")
        if isinstance(step, steps.Build):
            lines = [*self._access.seeding(build), *lines]
        if not number and plan.scenario.has(steps.ResumeElsewhere):
            lines = [*steps.ResumeElsewhere.script_of_the_process(first), *lines]
        return lines

    def _with_its_own_names(self, line: str) -> str:
        names = self._plan.target.overrides.methods
        return _METHOD.sub(lambda call: f"{call[1]}.{names[call[2]]}()", line)

    def _most_batches(self) -> int | None:
        """Where to stop an epoch that may not end. A stream is read through two passes."""
        plan, length = self._plan, self._plan.scenario.dataset.length
        if plan.capabilities.contract.endless:
            return math.ceil(2 * length / plan.scenario.options.batch_size) + 2
        may_not_end = isinstance(plan.predicate, Reading) and plan.predicate.may_not_end
        return length + 1 if may_not_end else None

    def _resets_at(self, number: int) -> bool:
        resets, earlier = self._plan.capabilities.resets, reversed(self._plan.program[:number])
        since_the_build = itertools.takewhile(lambda step: step != steps.Build(), earlier)
        is_later = any(isinstance(step, steps.Iter | steps.Reset) for step in since_the_build)
        return resets == "always" or (resets == "later" and is_later)

    def _has_set_epoch(self) -> str | None:
        capabilities, scenario = self._plan.capabilities, self._plan.scenario
        if capabilities.sets_epoch:
            return "loader"
        return (
            "dataset"
            if scenario.sets_epoch_on_dataset(capabilities.options_for(scenario))
            else None
        )

    def _closable(self, number: int) -> list[str]:
        if "close" in self._plan.capabilities.methods:
            return ["loader"]
        state = state_after(self._plan.program[1:number])
        own = itertools.filterfalse(state.is_of_second, sorted(state.iterators))
        return list(map(variable_of, own))


def _lines_of_a_rank(plan: Plan) -> list[str]:
    return Program(plan, Access(plan)).lines()
