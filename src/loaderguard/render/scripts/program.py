"""A script's main part: the scenario's steps, with the check around and between them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ... import steps
from ...core.native import source_of_native_call
from ...core.timeline import MarkType
from ...findings import Kind, Rule
from ...judge.history import Resource
from ...steps.base import ScriptContext
from ...steps.ending import SCRIPT_STATUS
from ...steps.iterator import variable_of
from ...steps.ordering import state_after
from . import array_checks, progress_checks, side_checks
from .access import Access
from .check import Check
from .data_checks import data_check
from .error_checks import error_check
from .parent import is_judged_from_outside, status_of
from .plan import Plan, block
from .ranks import ranks_body

_MAY_BE_ENDLESS = (Rule.REPEATED, Rule.SURPLUS)


class Program:
    def __init__(self, plan: Plan, access: Access) -> None:
        self._plan = plan
        self._access = access
        self.check = Check(0)  # A leak's check is made of steps, which ask what the check is.
        self.check = self._chosen_check()

    def lines(self) -> list[str]:
        check, plan = self.check, self._plan
        if check.body is not None:
            return list(check.body)
        played = range(check.last_step + 1)
        if plan.scenario.leak_check and is_judged_from_outside(plan):
            cycle = self._lines_of(range(plan.program.index(steps.Build(), 1)))
            rounds = plan.program.count(steps.Build())
            return [*block(f"for _ in range({rounds}):", *cycle), "gc.collect()", *check.after]
        if check.wrapped_from is None:
            return [*self._lines_of(played), *check.after]
        first, wrapped = played[: check.wrapped_from], played[check.wrapped_from :]
        body = [line for number in wrapped for line in self._step(number)]
        before = check.before.get(check.wrapped_from, [])
        return [*self._lines_of(first), *before, *check.wrap(body), *check.after]

    def _chosen_check(self) -> Check:
        plan = self._plan
        rule, last = plan.finding.rule, len(plan.program) - 1
        if plan.scenario.ranks:
            return Check(last, body=ranks_body(plan, self._access, _lines_of_a_rank))
        if (
            rule is Rule.EXIT_STATUS
            and plan.finding.step < last
            and status_of(plan) == SCRIPT_STATUS
        ):
            return Check(last - 1, after=[f"sys.exit({SCRIPT_STATUS})  # It got to the end."])
        if is_judged_from_outside(plan) or rule is Rule.LATE_TRANSFORM:
            goes_on = rule in (Rule.FLOOD, Rule.MEMORY_LIMIT)
            return Check(last, {last: ["time.sleep(10)  # It may go on meanwhile."] * goes_on})
        if rule is Rule.SURVIVED:
            return Check(last, after=[plan.fail("the signal did not end the program")])
        if rule is Rule.DESCRIPTORS:
            own = ["own = os.open(os.devnull, os.O_RDONLY)"]
            test = [
                *block("try:", "os.fstat(own), os.fstat(2)"),
                *block("except OSError:", "os._exit(1)"),
            ]
            return Check(last - 1, {0: own}, after=test)
        return self._check_from_inside()

    def _check_from_inside(self) -> Check:
        plan = self._plan
        kind, rule = plan.finding.kind, plan.finding.rule
        if rule is Rule.CENSUS:
            return progress_checks.leak_check(plan, self._lines_of)
        if rule is Rule.TOO_MANY_WORKERS:
            return progress_checks.worker_count_check(plan)
        if rule in side_checks.RULES:
            return side_checks.side_check(plan)
        if rule in array_checks.RULES:
            return array_checks.array_check(plan)
        if kind is Kind.WRONG_DATA:
            return data_check(plan, self._access)
        return {
            Kind.WRONG_ERROR: error_check,
            Kind.SPIN: progress_checks.spin_check,
            Kind.OVERRUN: progress_checks.read_ahead_check,
        }.get(kind, progress_checks.stuck_check)(plan)

    def _lines_of(self, numbers: Sequence[int]) -> list[str]:
        return [line for number in numbers for line in self._tolerant(number)]

    def _tolerant(self, number: int) -> list[str]:
        lines = self._step(number)
        if lines and self._may_raise(number):
            lines = block("with contextlib.suppress(Exception):", *lines)
        wait = [f"time.sleep({self._plan.fill_seconds:g})"] * self._waits_before(number)
        return [*wait, *self.check.before.get(number, []), *lines]

    def _waits_before(self, number: int) -> bool:
        """A script runs its steps faster than the harness, so prefetch has less time to fill."""
        plan, step = self._plan, self._plan.program[number]
        is_at_work = isinstance(plan.program[number - 1], steps.Iter | steps.Reset | steps.Next)
        stops_it = step.shuts_down or isinstance(step, steps.Reset | steps.Save)
        is_stuck = number == plan.finding.step and plan.finding.kind in (Kind.HANG, Kind.STALL)
        return is_at_work and stops_it and not plan.holds and (is_stuck or plan.is_cautious)

    def _may_raise(self, number: int) -> bool:
        """It has raised in the harness's play, or a sound loader might."""
        plan, step = self._plan, self._plan.program[number]
        marks = plan.occurrence.result.timeline
        if any(each.what is MarkType.ERROR and each.step == number for each in marks):
            return True
        if isinstance(step, steps.TimeOut) or (
            plan.fails_elsewhere and number and not step.shuts_down
        ):
            return True
        if not plan.loses_a_worker:
            return plan.has_faults and isinstance(step, steps.Next | steps.Finish)
        # A signal handler may report a worker's death in any step that follows it.
        deaths = (steps.KillWorker, steps.Signal)
        has_died = any(isinstance(each, deaths) for each in plan.program[: number + 1])
        may_have_exited = bool(plan.scenario.dataset.exiting) and number > 1
        return (has_died or may_have_exited) and not isinstance(step, steps.Exit)

    def _step(self, number: int) -> list[str]:
        plan, step = self._plan, self._plan.program[number]
        if number == self.check.last_step and self.check.reads_to_the_end:
            assert isinstance(step, steps.Next | steps.Finish)
            step = steps.Finish(step.iterator)
        build, first = plan.program[: number + 1].count(steps.Build()) - 1, self._access.build(0)
        context = ScriptContext(
            build=self._access.build(build),
            first_build=first,
            build_second=first.replace("Numbers()", "Others()")
            if plan.finding.rule is Rule.FOREIGN
            else first,
            state=state_after(plan.program[1:number]),
            native_call=source_of_native_call(plan.capabilities.frameworks),
            rebuilt_each_epoch=plan.capabilities.rebuilt_each_epoch,
            closable=self._closable(number),
            has_set_epoch=self._has_set_epoch(),
            fill_seconds=plan.fill_seconds,
            is_plain_iterator=plan.inspection.is_plain_iterator,
            most_batches=None,
            each_batch=self.check.each_batch.get(number, ()),
            resets=self._resets_at(number),
            is_its_own_iterator=not {"__iter__", "__getitem__"} & set(plan.capabilities.methods),
            is_asynchronous=plan.capabilities.is_asynchronous,
        )
        if plan.capabilities.contract.endless:
            size = plan.scenario.options.batch_size
            context = replace(
                context, most_batches=-(-2 * plan.scenario.dataset.length // size) + 2
            )
        elif plan.finding.rule in _MAY_BE_ENDLESS:
            context = replace(context, most_batches=plan.scenario.dataset.length + 1)
        lines = step.script(context)
        if (
            isinstance(step, steps.Iter | steps.Reset)
            and Resource.ITERATORS in plan.occurrence.symptoms[0]
        ):
            lines.append(f"alive.add({variable_of(step.iterator)})")
        if isinstance(step, steps.Build):
            lines = [*self._access.seeding(build), *lines]
        if not number and plan.scenario.has(steps.ResumeElsewhere):
            lines = [*steps.ResumeElsewhere.script_of_the_process(first), *lines]
        return lines

    def _resets_at(self, number: int) -> bool:
        resets, earlier = self._plan.capabilities.resets, reversed(self._plan.program[:number])
        since_the_build = itertools.takewhile(lambda step: step != steps.Build(), earlier)
        is_later = any(isinstance(each, steps.Iter | steps.Reset) for each in since_the_build)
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
        return [variable_of(e) for e in sorted(state.iterators) if not state.is_of_second(e)]


def _lines_of_a_rank(plan: Plan) -> list[str]:
    return Program(plan, Access(plan)).lines()
