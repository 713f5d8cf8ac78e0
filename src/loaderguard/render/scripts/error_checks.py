"""Checks on what the loader raises."""

import builtins
from dataclasses import replace
from functools import partial

from ... import steps
from ...findings import Rule
from .check import Check
from .plan import BAD_SAMPLE, Plan, block


def error_check(plan: Plan) -> Check:
    rule, last = plan.finding.rule, plan.finding.step
    played = plan.program[: last + 1]
    began = max((at for at, step in enumerate(played) if step.starts_epoch), default=last)
    is_reading = isinstance(played[-1], steps.Next | steps.Finish)
    if rule in (Rule.LOST_ERROR, Rule.LOST_MESSAGE):
        wrap = partial(_must_raise, plan)
        return Check(last, wrapped_from=began, wrap=wrap, reads_to_the_end=is_reading)
    if rule is Rule.DIES_OF_SIGTERM:
        # A signal handler may notice the death at once, or else a later read does.
        first = next(at for at, step in enumerate(played) if isinstance(step, steps.Signal))
        last = max(last, len(plan.program) - 2)
        return Check(last, wrapped_from=first, wrap=partial(raising_is_the_bug, plan))
    # What a worker does wrong may be noticed in any step of its epoch.
    first = began if plan.in_processes and not plan.has_faults else last
    return Check(last, wrapped_from=first, wrap=partial(raising_is_the_bug, plan))


def raising_is_the_bug(plan: Plan, lines: list[str]) -> list[str]:
    """Where the error's type is known, another one ends the script with status 2."""
    names = sorted(plan.errors)
    caught = "Exception"
    if names and all(hasattr(builtins, each) for each in names):
        caught = names[0] if len(names) == 1 else f"({', '.join(names)})"
    fail = plan.fail("expected no error, got {traceback.format_exc()}")
    return [*block("try:", *lines), *block(f"except {caught}:", fail)]


def allowing_a_refusal(check: Check, plan: Plan) -> Check:
    """A loader that raises, in place of a resume that would be wrong, has no bug."""

    def wrap(lines: list[str]) -> list[str]:
        head = "with contextlib.suppress(Exception):  # A refusal to resume is no bug."
        return block(head, *lines, *check.after)

    return replace(check, after=(), wrapped_from=plan.program.index(steps.Save()), wrap=wrap)


def _must_raise(plan: Plan, lines: list[str]) -> list[str]:
    if plan.finding.rule is Rule.LOST_ERROR:
        fail = plan.fail("the dataset raised, but the epoch ended with no error")
        return block("with contextlib.suppress(Exception):", *lines, fail)
    fail = plan.fail("the dataset's error arrived as {error!r}")
    test = block(f'if "{BAD_SAMPLE}" not in traceback.format_exc():', fail)
    return [*block("try:", *lines), *block("except Exception as error:", *test)]
