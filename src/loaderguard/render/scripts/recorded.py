"""The script of a change. It keeps a log, and words that as the baseline's record does."""

from ... import steps
from ...core.aspects import ASPECTS
from ...core.predicates import AsRecorded
from ...judge.history import Resource
from .access import Access
from .check_lines import CheckLines
from .linux import COUNTS
from .plan import Plan, block

_START = [
    "log_file = tempfile.NamedTemporaryFile()  # Every process appends to it.",
    "os.environ.update(LOG=log_file.name, CONSUMER=str(os.getpid()))",
]
_COUNTS = (
    f'"threads": threading.active_count(), "processes": {COUNTS[Resource.PROCESSES]}, '
    f'"descriptors": {COUNTS[Resource.DESCRIPTORS]}'
)
_HOOKS = ("set_epoch", "on_epoch_begin", "on_epoch_end", "reopen", "callback")


def check_of_a_change(plan: Plan, recorded: AsRecorded) -> CheckLines:
    aspect, last = ASPECTS[recorded.aspect], plan.finding.step
    arguments = "".join(f", {argument!r}" for argument in aspect.arguments)
    after = [f"was = {recorded.words!a}"]
    if plan.scenario.has(steps.Evaluate):
        after += [
            "now = shortened(result)",
            *plan.fail_if("now != was", "it was {was}, and is {now}"),
        ]
        return CheckLines(last, after=after)
    if plan.scenario.has(steps.Fill):
        after.append(
            f'log("idle", {{{_COUNTS}, "batch_size": {plan.scenario.options.batch_size}}})'
        )
    after.append(f"now = shortened({aspect.function.__name__}(read_log(){arguments}))")
    differs = "now != was"
    if aspect.unit:
        differs = f"float(now) > {aspect.most_allowed(float(recorded.words)):g}"
    after += plan.fail_if(differs, f"it was {{was}}, and is {{now}} {aspect.unit}".rstrip())
    before = {number: _before(step) for number, step in enumerate(plan.program)}
    before[0] = [*_START, *(["numpy.random.seed(1234)"] if _draws_from_numpy(plan) else [])]
    form = "form_of(batch, len(samples))" if recorded.aspect == "types" else "None"
    each_batch = [f"samples = {plan.samples}", f'log("batch", samples, {form})']
    if recorded.aspect == "values":
        each_batch.append('log("values", repr(leaves_of(batch, False))[:300])')
    taking = dict.fromkeys(range(last + 1), each_batch)
    may_raise = plan.has_faults or recorded.aspect == "errors"
    return CheckLines(last, before, taking, after, around="errors_logged()" if may_raise else None)


def _before(step: steps.Step) -> list[str]:
    if isinstance(step, steps.Length):
        return block("with contextlib.suppress(Exception):", 'log("length", len(loader))')
    return ['log("epoch")'] if step.starts_epoch else []


def _draws_from_numpy(plan: Plan) -> bool:
    return plan.scenario.dataset.draws and "numpy" in plan.capabilities.frameworks


def logging_of_a_read(plan: Plan, access: Access) -> list[str]:
    """A draw may change the next shuffle, so the script draws from all that the harness does."""
    if not isinstance(plan.predicate, AsRecorded) or plan.scenario.has(steps.Evaluate):
        return []
    draws = {
        "random": "random.random()",
        "numpy": "numpy.random.random()" if _draws_from_numpy(plan) else "",
        "the framework": access.draw if plan.scenario.dataset.draws else "",
    }
    pairs = [f"{name!r}: {draw}" for name, draw in draws.items() if draw]
    drawn = ", ".join(pairs) if plan.scenario.dataset.draws else ""
    return [f'log("read", i, place_of_read(), os.getpid(), {{{drawn}}})']


def logging_of_hooks(plan: Plan, methods: list[str]) -> list[str]:
    """`methods` are the lines of the dataset's class."""
    if not isinstance(plan.predicate, AsRecorded) or plan.predicate.aspect != "calls":
        return []
    defined = (hook for hook in _HOOKS if any(f"def {hook}(" in line for line in methods))
    stands_for = {"callback": "__getitems__"} if plan.scenario.dataset.batched else {}
    return [f"{hook} = calls_logged({hook}, {stands_for.get(hook, hook)!r})" for hook in defined]
