"""Puts the parts of a script together."""

import builtins
import itertools
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence

from ... import steps
from ...core.predicates import Returns
from ...findings import Kind
from . import linux
from .access import FACTORY, Access
from .asynchronous import as_a_coroutine
from .copying import names_bound_by
from .dataset import dataset_blocks
from .helpers import HELPERS, VARIABLES
from .names import Fragment, modules_for, needed_by, provided, seconds_asleep
from .parent import parent_of
from .plan import NoScriptError, Plan, block
from .program import Program

_STATUS_TWO = "sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))"
_GIVE_UP = "give_up = lambda: ([p.kill() for p in multiprocessing.active_children()], os._exit(2))"
_FUTURE = re.compile(r"^from __future__ import .*\n?", re.MULTILINE)


def render_script(plan: Plan, note: str | None = None) -> str:
    """Raises NoScriptError for a bug that no short script can check."""
    try:
        return _rendered(plan, note)
    except (LookupError, StopIteration, SyntaxError, ValueError) as error:
        # The bug is reported all the same.
        raise NoScriptError(f"loaderguard's own script writer raised {error!r}") from error


def _rendered(plan: Plan, note: str | None) -> str:
    access = Access(plan)
    program = Program(plan, access)
    parent, main = parent_of(plan, program.check.last_step), program.lines()
    definitions = [access.adapter(), *dataset_blocks(plan, access), *_tracing(plan)]
    setup = [
        *_safeguards(plan, main, has_parent=bool(parent)),
        *itertools.chain(*provided(VARIABLES, *definitions, main)),
        *_setup(plan, access),
    ]
    if plan.leaves_at_once and not parent:
        main.append("os._exit(0)  # The exit has a bug of its own, or may have one.")
    if plan.capabilities.is_asynchronous and not plan.scenario.ranks:
        definitions.append(as_a_coroutine(plan, main))
        main = ["asyncio.run(main())"]
    imports = [*_last_hook(plan), *access.imports()]
    head = [[_STATUS_TWO], *provided(HELPERS, parent), parent, imports]
    definitions.append(block('if __name__ == "__main__":', *setup, *main))
    tail = [*provided(HELPERS, *definitions), *definitions]
    body = _with_target(plan, access, head, tail)
    future = "".join(line.rstrip() + "\n" for line in _FUTURE.findall(body))
    modules = ", ".join(modules_for(*head, *tail))
    return f"{_about(plan, note)}\n{future}import {modules}\n\n{_FUTURE.sub('', body)}\n"


def _text(blocks: Sequence[Fragment]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _safeguards(plan: Plan, main: Fragment, *, has_parent: bool) -> Iterator[str]:
    """The script must end, and leave no worker. A parent sees to the workers itself."""
    ends_workers = plan.in_processes and not has_parent
    has_a_timer = isinstance(plan.predicate, Returns)
    if ends_workers and (has_a_timer or plan.leaves_at_once):
        yield from linux.END_WITH_THE_SCRIPT
    if plan.finding.kind not in (Kind.HANG, Kind.STALL):
        yield from _watchdog(plan, main, ends_workers=ends_workers)


def _watchdog(plan: Plan, main: Fragment, *, ends_workers: bool) -> list[str]:
    """A hang is another bug than this script's.

    No signal handler runs while native code waits, so a thread ends the script, and it is one
    that `threading` does not count. The alarm kills a script in which no thread can take the GIL.
    """
    sleeps = seconds_asleep(main)
    deadline = plan.capabilities.contract.deadline(plan.scenario.options.num_workers)
    rounds = 3 if steps.Census() in plan.program else 1
    seconds = rounds * 2 * (deadline + sleeps + sum(plan.holds.values()) + plan.start_seconds)
    end = "give_up()" if ends_workers else "os._exit(2)"
    thread = f"_thread.start_new_thread(lambda: time.sleep({seconds:.0f}) or {end}, ())"
    return [*([_GIVE_UP] if ends_workers else []), f"{thread}, signal.alarm({seconds + 5:.0f})"]


def _with_target(
    plan: Plan, access: Access, head_parts: Sequence[Fragment], tail_parts: Sequence[Fragment]
) -> str:
    """Where a copy of the user's code has taken one of our names, ours gives way."""
    copy, head, tail = access.copy(), _text(head_parts), _text(tail_parts)
    taken = names_bound_by(copy) if copy else set()
    renamed = taken & names_bound_by(tail)
    fixed = {*sys.stdlib_module_names, *dir(builtins), "numpy"}
    shadowed = taken & fixed & needed_by(*head_parts, *tail_parts)
    if copy is None or shadowed:
        lines, factory = access.import_of_target()
        return _text([[head, *lines], [tail.replace(FACTORY, factory)]])
    for name in renamed:
        tail = re.sub(rf"(?<![\w.]){name}\b", f"{name}_", tail)
    place, factory = plan.target.location
    origin = _comment(f"This part is a copy from {place.rpartition('/')[2]}. Try a fix on it here.")
    return _text([[head], [origin, copy], [tail.replace(FACTORY, factory)]])


def _setup(plan: Plan, access: Access) -> Iterator[str]:
    dataset = plan.scenario.dataset
    if dataset.draws and "numpy" in plan.capabilities.frameworks:
        yield "numpy.random.seed(0)"
    if dataset.needs_mode and access.through_adapter:
        yield "atexit.register(adapter.leave_mode)"
    elif dataset.needs_mode and not access.transform:
        yield "exiting = threading.Event()  # It stands for a mode that transforms need."
        yield "atexit.register(exiting.set)"
    if plan.scenario.has(steps.Delay):
        yield "threading.settrace(trace), sys.settrace(trace), atexit.register(sys.settrace, None)"


def _last_hook(plan: Plan) -> list[str]:
    is_at_exit = plan.finding.kind in (Kind.EXIT_NOISE, Kind.CRASH)
    if not (is_at_exit and plan.holds and plan.scenario.dataset.needs_mode):
        return []
    seconds = sum(plan.holds.values())
    return [f"atexit.register(time.sleep, {seconds:g})  # The last hook waits for the slow read."]


def _tracing(plan: Plan) -> Iterator[list[str]]:
    delays = [step for step in plan.program if isinstance(step, steps.Delay)]
    body: list[str] = []
    for number, delay in enumerate(delays):
        is_there = f"(event, code.co_name) == ('line', {delay.function!a})"
        is_there += f" and text == {delay.source!a}" if delay.source else f" and at == {delay.line}"
        is_there += f" and code.co_filename.endswith({delay.file!a})"
        is_its_turn = f"armed[{number}] == 1 and next(hits[{number}]) == {delay.hit}"
        does = [f"hold({number}, {plan.holds[delay]:g})"]
        does += ["gc.collect()"] if delay.collects else []
        body += block(f"if {is_there}:", *block(f"if {is_its_turn}:", *does))
    if body:
        head = "def trace(frame, event, argument):  # It holds a thread in the race's window."
        functions = sorted({step.function for step in delays})
        yield [
            f"hits = [{', '.join('itertools.count(1)' for _ in delays)}]",
            *block(
                head,
                "code, at = frame.f_code, frame.f_lineno",
                *block(f"if code.co_name not in {functions!a}:", "return None"),
                "text = linecache.getline(code.co_filename, at or 0).strip()",
                *body,
                "return trace",
            ),
        ]


def _about(plan: Plan, note: str | None) -> str:
    versions = {"Python": plan.capabilities.python, **plan.capabilities.frameworks}
    lines = [
        f"{plan.title}.",
        f"Seen on Linux with {', '.join(f'{name} {number}' for name, number in versions.items())}.",
        "The exit status is 1 while the bug is there, 0 once it is gone, and 2 for other errors.",
    ]
    return "\n".join(map(_comment, filter(None, [*lines, note])))


def _comment(text: str) -> str:
    """The text is escaped and put in comments, so that nothing a target said can become code."""
    escaped = text.encode("ascii", "backslashreplace").decode()
    printable = "".join(character if character.isprintable() else " " for character in escaped)
    # Python would take this word for the declaration of the file's encoding.
    printable = re.sub(r"coding(?=[:=])", "coding ", printable)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="#   ")
