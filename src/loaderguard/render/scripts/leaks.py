"""A script that repeats the steps between two censuses, and counts one resource."""

from collections.abc import Callable, Sequence

from ... import steps
from ...core.predicates import Steady
from ...judge.history import Resource
from . import linux
from .plan import Plan, block

_ROUNDS = 8


def leak_body(
    plan: Plan, steady: Steady, lines_of: Callable[[Sequence[int]], list[str]]
) -> list[str]:
    """The steps between the first two censuses are the loop, and any before those the start."""
    program = plan.program
    first, second, *_ = (at for at, step in enumerate(program) if step == steps.Census())
    cycle = [at for at in range(first + 1, second) if program[at] != steps.Collect()]
    done = [program[at] for at in cycle]
    period = next((n for n in range(1, len(cycle)) if done == done[:n] * (len(cycle) // n)), None)
    rounds = _ROUNDS if period else 3
    what = _leaking(plan)
    least = (rounds - 1) * 3 if what is Resource.MEMORY else max(2, rounds // 2)
    if steady.in_some_cycles:
        rounds, least = rounds * 5, 3
    count = linux.COUNTS[what]
    one_round = [*lines_of(cycle[:period]), "gc.collect()", f"counts.append({count})"]
    return [
        *lines_of(range(first - (second - first - 1))),
        "counts = []",
        *block(f"for _ in range({rounds}):", *one_round),
        f"time.sleep({plan.capabilities.contract.linger:g})  # What lingers is no leak.",
        *plan.fail_if(f"{count} - counts[0] >= {least}", f"{what} pile up: {{counts}}"),
    ]


def _leaking(plan: Plan) -> Resource:
    """A finding that names several resources may be several bugs, and a script is for one."""
    resources, leaking = plan.finding.details.resources, plan.occurrence.signature.leaking or ""
    return Resource(next((name for name in resources if name in leaking), resources[0]))
