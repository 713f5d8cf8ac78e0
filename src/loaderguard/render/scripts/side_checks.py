"""Checks on what a loader does to the dataset's code and file, and to the program's generators."""

from ... import steps
from ...core.details import HookProblem
from ...findings import Rule
from ...judge.checkers.hooks import BEGIN
from ...subject.generators import DRAWN_FIRST, MOST_DRAWN
from .check import Check
from .plan import BAD_SAMPLE, Plan, block

RULES = (Rule.HOOKS, Rule.SHARED_FILE, Rule.RESEEDS, Rule.NOT_UNWOUND, Rule.READ_KILLED)
_GENERATORS = {
    "random": ("random.seed(1)", "random.getrandbits(32)"),
    "numpy": ("numpy.random.seed(1)", "numpy.random.randint(1 << 32)"),
    "torch": ("torch.manual_seed(1)", "int(torch.empty((), dtype=torch.int32).random_())"),
}


def side_check(plan: Plan) -> Check:
    last = plan.finding.step
    if plan.finding.rule is Rule.RESEEDS:
        return _reseeding_check(plan)
    if plan.finding.rule in (Rule.NOT_UNWOUND, Rule.READ_KILLED):
        return _clean_up_check(plan)
    if plan.finding.rule is Rule.SHARED_FILE:
        fail = plan.fail("workers {workers} read through a file that another process opened")
        test = block("if len(workers) > 1:", fail)
        return Check(last, after=["workers = set(note.read().split())", *test])
    hook, problem = plan.finding.details.subject, plan.finding.details.hook_problem
    assert problem is not None
    epochs = sum(each.starts_epoch for each in plan.program[:last])
    between = "spans[1:-1]" if hook == BEGIN else "spans[:-1]"
    is_the_bug = {
        HookProblem.TOO_LATE: "spans[0]",
        HookProblem.TOO_SELDOM: f"len(spans) - 1 < {epochs - (hook != BEGIN)}",
    }.get(problem, f"any(len(set(each)) < {plan.scenario.dataset.length} for each in {between})")
    spans = f'spans = [each.split() for each in note.read().decode().split("{hook}")]'
    fail = plan.fail(f"{hook}() {problem}: the reads around its calls are {{spans}}")
    return Check(last, after=[spans, *block(f"if {is_the_bug}:", fail)])


def _clean_up_check(plan: Plan) -> Check:
    seconds = plan.capabilities.contract.linger + sum(plan.holds.values())
    return Check(
        plan.finding.step,
        after=[
            "marks = pathlib.Path(note.name).read_text",
            'unfinished = lambda: marks().count("+") - marks().count("-")',
            f"until = time.monotonic() + {seconds:g}  # Workers may be stopped in the background.",
            *block("while unfinished() and time.monotonic() < until:", "time.sleep(0.1)"),
            *block("if unfinished():", plan.fail("{unfinished()} `finally` block(s) never ran")),
        ],
    )


def _reseeding_check(plan: Plan) -> Check:
    name = str(plan.finding.details.subject)
    seed, draw = _GENERATORS[name]
    first = plan.program.index(steps.Draw())
    before = [
        seed,
        f"to_come = [{draw} for _ in range({MOST_DRAWN})][{DRAWN_FIRST}:]",
        seed,
        f"[{draw} for _ in range({DRAWN_FIRST})]",
    ]
    fail = plan.fail(f"the loader has reseeded the global generator of {name}")
    return Check(
        plan.finding.step, {first: before}, after=block(f"if {draw} not in to_come:", fail)
    )


def hook_methods(plan: Plan) -> list[str]:
    """The dataset's own, beside those of its kind."""
    dataset, lines = plan.scenario.dataset, []
    if dataset.open_file:
        lines += ["opened_by = os.getpid()  # It stands for an open file."]
        lines += block("def reopen(self):", "self.opened_by = os.getpid()")
    for hook in ("on_epoch_begin", "on_epoch_end") if dataset.hooks else ():
        body = "pass"
        if hook == dataset.failing_hook:
            body = f'raise ValueError("{BAD_SAMPLE}")'
        elif plan.finding.rule is Rule.HOOKS and hook == plan.finding.details.subject:
            body = _noted(f'"{hook}"')
        lines += block(f"def {hook}(self):", body)
    return lines


def in_each_read(plan: Plan) -> list[str]:
    if plan.finding.rule is Rule.SHARED_FILE:
        return block("if self.opened_by != os.getpid():", _noted("os.getpid()"))
    return [_noted("i")] * (plan.finding.rule is Rule.HOOKS)


def _noted(value: str) -> str:
    return f'with self.note.open("a") as file: print({value}, file=file)'
