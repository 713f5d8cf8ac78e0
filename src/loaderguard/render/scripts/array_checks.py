"""Checks on the arrays of kept batches."""

from ...findings import Rule
from .access import Access
from .check import Check
from .plan import Plan, block

RULES = (Rule.SHARED_BATCH, Rule.READ_ONLY, Rule.VIEWS_COPIED)
CARRIER = block(
    "class Carrier(str):  # Collation lets a string through, and so its attributes too.",
    *block(
        "def holding(self, **arrays):",
        "vars(self).update(arrays)",
        "return self",
    ),
)
_WALK = block(
    "def walk(value):",
    "yield value",
    'parts = value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", {})',
    *block(
        "for part in parts.values() if isinstance(parts, dict) else parts:", "yield from walk(part)"
    ),
)
_ARRAYS = "arrays = [a for a in walk(kept) if type(a) is numpy.ndarray and a.dtype.kind in 'iuf']"


def array_check(plan: Plan) -> Check:
    tests = {
        Rule.SHARED_BATCH: _edit_in_child,
        Rule.READ_ONLY: _writable,
        Rule.VIEWS_COPIED: _views,
    }
    assert plan.finding.rule is not None
    keeping = [at for at, step in enumerate(plan.program) if getattr(step, "keep", False)]
    after = [*_WALK, *tests[plan.finding.rule](plan)]
    return Check(plan.finding.step, {keeping[0]: ["kept = []"]}, after=after)


def _edit_in_child(plan: Plan) -> list[str]:
    fail = plan.fail("a forked child's writes changed the batches that this process kept")
    return [
        _ARRAYS,
        "before = [a.tolist() for a in arrays]",
        "forked = os.fork()",
        *block(
            "if not forked:",
            "[a.fill(99) for a in arrays if a.flags.writeable]",
            "os._exit(0)",
        ),
        "os.waitpid(forked, 0)",
        *block("if before != [a.tolist() for a in arrays]:", fail),
    ]


def _writable(plan: Plan) -> list[str]:
    fail = plan.fail("the batch holds a read-only array")
    return [_ARRAYS, *block("if not all(a.flags.writeable for a in arrays):", fail)]


def _views(plan: Plan) -> list[str]:
    return [
        "sample = next(part for part in walk(kept) if isinstance(part, Carrier))",
        *block(
            "if not numpy.shares_memory(numpy.asarray(sample.whole), numpy.asarray(sample.part)):",
            plan.fail("two views of one tensor no longer share memory"),
        ),
        *block(
            "if any(numpy.asarray(sample.expanded).strides):",
            plan.fail("an expanded tensor was copied out in full"),
        ),
    ]


def attachments(plan: Plan, access: Access, text: str) -> tuple[list[str], str]:
    """The lines of a read that make what the text carries, and the text with that attached."""
    dataset = plan.scenario.dataset
    size = max(2, dataset.array_bytes // 8)
    if dataset.attached == "nothing":
        return [], text
    if dataset.attached == "views":
        whole, one = (access.as_tensor(f"numpy.zeros({length})") for length in (size, 1))
        lines = [
            f"whole, one = {whole}, {one}",
            'expand = getattr(one, "expand", lambda shape: numpy.broadcast_to(one, shape))',
        ]
        views = f"whole=whole, part=whole[1:], expanded=expand([{size}])"
        return lines, f"Carrier({text}).holding({views})"
    is_read_only = dataset.attached == "read-only"
    array = f"numpy.frombuffer(bytes({8 * size}))" if is_read_only else f"numpy.zeros({size})"
    return [], f"Carrier({text}).holding(array={array})"
