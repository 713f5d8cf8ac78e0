"""The few lines that run the rest of a script as a child, for what shows only from outside."""

import re

from ... import steps
from ...core.predicates import Exits, Measure, NeverPrints
from ...findings import Kind
from ...judge.history import PassedOutputLimit
from ...judge.signatures import is_a_native_crash
from ...linux.ownership import pid_in
from ...steps.ending import SCRIPT_STATUS
from . import linux
from .plan import BUG, Plan, block, quoted

_PATIENCE_SECONDS = 20


def is_judged_from_outside(plan: Plan) -> bool:
    return isinstance(plan.predicate, NeverPrints | Exits) or plan.measures(
        Measure.OUTPUT_FLOODS, Measure.PASSED_MEMORY_CAP, Measure.SHARED_FILES_LEFT, Measure.ORPHANS
    )


def parent_of(plan: Plan, last_step: int) -> list[str]:
    """A script also needs one to signal its group, or to end with a status of its own."""
    done = plan.program[: last_step + 1]
    ends_badly = isinstance(done[-1], steps.Exit) and done[-1].status
    signals = any(isinstance(step, steps.Signal) and step.to == "group" for step in done)
    closes_stderr = plan.measures(Measure.CLOSED_DESCRIPTORS)
    if not (is_judged_from_outside(plan) or ends_badly or signals or closes_stderr):
        return []
    before, streams, watching, message = _judgement(plan)
    said = quoted(BUG + message)
    error = plan.occurrence.signature.printed
    flags = '"-X", "faulthandler", ' if error and is_a_native_crash(error) else ""
    return block(
        "if len(sys.argv) == 1:  # The rest runs as a child, so that this part sees how it ends.",
        *before,
        f'command = [sys.executable, {flags}__file__, "child"]',
        f"child = subprocess.Popen(command, start_new_session=True{streams})",
        *watching,
        *block(
            "with contextlib.suppress(ProcessLookupError):", "os.killpg(child.pid, signal.SIGKILL)"
        ),
        f"sys.exit(2 if child.returncode in (2, -signal.SIGALRM) else {said} if is_there else 0)",
    )


def _judgement(plan: Plan) -> tuple[list[str], str, list[str], str]:
    """Lines before the child starts, its streams, lines that set `is_there`, and the message."""
    to_file = ["log = tempfile.TemporaryFile()"], ", stdout=log, stderr=log"
    if isinstance(plan.predicate, NeverPrints) and (error := plan.occurrence.signature.printed):
        read = [
            "log.seek(0)",
            'printed = log.read().decode(errors="replace")',
            "sys.stderr.write(printed)",
        ]
        test = f"{error.type!a} in printed"
        if is_a_native_crash(error):
            test = '"Fatal Python error" in printed or "terminate called" in printed'
        return *to_file, [*_wait(plan), *read, f"is_there = {test}"], "that was printed"
    if plan.measures(Measure.OUTPUT_FLOODS):
        test = f"os.fstat(log.fileno()).st_size >> 20 >= {PassedOutputLimit.LIMIT_MIB}"
        return *to_file, _until(test, or_at_the_end=True), "it floods its output"
    if plan.measures(Measure.PASSED_MEMORY_CAP):
        test = f"resident_mib(child.pid) >= {plan.target.memory_cap}"
        return [], "", _until(test), f"it grew past {plan.target.memory_cap} MiB"
    if plan.measures(Measure.SHARED_FILES_LEFT):
        new = (
            f"is_there = [n for n in {linux.SHARED_FILES} if n not in old and {_is_its_own(plan)}]"
        )
        old = f"old = set({linux.SHARED_FILES})"
        return [old], "", [*_wait(plan), "time.sleep(2)", new], "{is_there} outlived the program"
    if isinstance(plan.predicate, Exits):
        test = f"is_there = child.wait() != {status_of(plan)}"
        return [], "", [test], "the program ended with status {child.returncode}"
    if plan.measures(Measure.ORPHANS):
        watch = [
            "child.wait()",
            f"time.sleep({plan.capabilities.contract.linger:g})",
            "# The pipe has its other end open for as long as any process of the child's lives.",
            "os.set_blocking(child.stdout.fileno(), False), child.stdout.read()",
            "is_there = child.stdout.read() is None",
        ]
        return [], ", stdout=subprocess.PIPE", watch, "its workers outlived the program"
    return [], "", ["is_there = child.wait() == 1"], "see above"


def status_of(plan: Plan) -> int:
    """That of a child that gets to its end. A loader that ends it early may give 0."""
    ending = plan.program[-1]
    assert isinstance(ending, steps.Exit)
    is_early = plan.finding.step < len(plan.program) - 1
    return SCRIPT_STATUS if is_early or ending.status > 0 else ending.status


def _is_its_own(plan: Plan) -> str:
    """Other programs make files there too, so a name has to look like the one that was left."""
    left = plan.measured
    if pid_in(left) and not plan.in_processes:
        return "str(child.pid) in n"
    return f"n.startswith({re.split(r'[0-9]|(?<=[_.-])', left)[0]!a})"


def _wait(plan: Plan) -> list[str]:
    if any(finding.kind is Kind.HANG for finding in plan.occurrence.result.findings):
        wait = f"child.wait({_PATIENCE_SECONDS})  # It may hang as well."
        return block("with contextlib.suppress(subprocess.TimeoutExpired):", wait)
    return ["child.wait()"]


def _until(test: str, *, or_at_the_end: bool = False) -> list[str]:
    loop = block(f"while child.poll() is None and not {test}:", "time.sleep(0.02)")
    return [*loop, f"is_there = {test if or_at_the_end else 'child.returncode is None'}"]
