"""A failure as a script that needs only the target, fit for an upstream bug report."""

import functools
import itertools
import os
import re
import signal
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

import jinja2

from .. import steps
from ..findings import Kind, Result
from ..guard import Guard
from ..model import expectation
from ..subject.loading import import_root
from ..subject.probe import FAILURE_MESSAGE
from ..targets import BUILT_IN

_FILL_SECONDS = 0.5
_SPAWN_SECONDS = 8.0
_SPIN_SECONDS = 2.0
_DEADLOCK_SECONDS = 4.0
_SCRIPT_SECONDS = 45.0
_STANDARD_MODULES = (
    *("array", "atexit", "collections", "contextlib", "faulthandler", "gc", "glob", "importlib"),
    *(
        "operator",
        "pickle",
        "os",
        "signal",
        "subprocess",
        "sys",
        "tempfile",
        "threading",
        "time",
        "traceback",
    ),
)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("script.py.jinja")


def render_script(result: Result, guard: Guard) -> str:
    return _Script(result, guard).render()


def script_fails(result: Result, guard: Guard) -> bool:
    """Whether the script, run once, says that the bug is there."""
    with tempfile.TemporaryDirectory(dir=guard.scratch, ignore_cleanup_errors=True) as folder:
        script = Path(folder, "reproduction.py")
        script.write_text(render_script(result, guard), encoding="utf-8")
        with subprocess.Popen(
            [guard.target.python, script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            preexec_fn=_receive_signals,
        ) as run:
            try:
                said = run.communicate(timeout=_SCRIPT_SECONDS)[1]
            except subprocess.TimeoutExpired:
                return False
            finally:
                run.send_signal(signal.SIGINT)  # not killed: it has a child to clean up
                run.wait()
    return run.returncode == 1 and b"\nBUG: " in said


def _receive_signals() -> None:
    """Our xdist workers have SIGINT and SIGTERM blocked."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _comment(text: str) -> str:
    """Escaped and in comments, so that nothing a target said can become code."""
    escaped = text.encode("ascii", "backslashreplace").decode()
    printable = "".join(each if each.isprintable() else " " for each in escaped)
    return textwrap.fill(printable, 96, initial_indent="# ", subsequent_indent="#   ")


class _Script:
    def __init__(self, result: Result, guard: Guard) -> None:
        self.target, self.found = guard.target, guard.capabilities
        self.scenario = self.found.fitted(result.scenario)
        self.finding = result.findings[0]
        self.kind = self.finding.kind
        self.program = self.scenario.program
        built_in = self.target.built_in
        self.recipe = built_in.recipe if built_in else None
        self.through_adapter = self.found.own_adapter or (
            built_in is not None and self.recipe is None
        )
        spawns = self.scenario.options.multiprocessing_context in ("spawn", "forkserver")
        self.fill_seconds = _SPAWN_SECONDS if spawns else _FILL_SECONDS

    def has(self, *kinds: type[steps.Step]) -> bool:
        return any(isinstance(step, kinds) for step in self.program)

    def render(self) -> str:
        finding, dataset, ending = self.finding, self.scenario.dataset, self.program[-1]
        assert isinstance(ending, steps.Exit)
        about = [f"{finding.kind} at '{self.program[finding.step]}': {finding.message}"]
        about += [
            f"{label}: {text}"
            for label, text in (("expected", finding.expected), ("received", finding.received))
            if text
        ]
        versions = {"Python": self.found.python, **self.found.frameworks}
        about.append(
            "seen with " + ", ".join(f"{name} {version}" for name, version in versions.items())
        )
        expected = expectation(self.scenario, self.found)
        source = _template().render(
            about="\n".join(map(_comment, about)),
            script=self,
            steps=steps,
            kind=self.kind.value,
            dataset=dataset,
            expected=expected,
            shares=[
                dataset.share_of(n, self.scenario.options.num_workers)
                for n in range(max(1, self.scenario.options.num_workers))
            ],
            checks_data=self.kind is Kind.WRONG_DATA,
            has_faults=bool(dataset.failing or dataset.unpicklable)
            or self.has(steps.KillWorker, steps.Signal),
            has_numpy="numpy" in self.found.frameworks,
            stand_in=dataset.needs_mode
            and not self.through_adapter
            and not (self.recipe and self.recipe.transform),
            failure_message=FAILURE_MESSAGE,
            status=ending.status,
            body=textwrap.indent("\n".join(self._body()), " " * 4),
        )
        used = [name for name in _STANDARD_MODULES if re.search(rf"(?<![\w./]){name}\.\w", source)]
        return source.replace("\nIMPORTS\n", "".join(f"\nimport {name}" for name in used) + "\n", 1)

    def imports(self) -> Iterator[str]:
        if self.recipe:
            yield self.recipe.imports
        if self.target.name not in BUILT_IN:
            place, attribute = self.target.location
            folder, module = import_root(place) if self.target.is_file else (os.getcwd(), place)
            yield f"sys.path.insert(0, {folder!r})"
            if all(part.isidentifier() for part in [*module.split("."), attribute]):
                yield f"from {module} import {attribute} as Target"
            else:
                yield f"module = importlib.import_module({module!r})"
                yield f"Target = operator.attrgetter({attribute!r})(module)"
        if self.found.own_adapter:
            yield "adapter = Target()"
        elif self.through_adapter and self.target.built_in:
            module, _, name = self.target.built_in.adapter.partition(":")
            yield f"from {module} import {name}"
            yield f"adapter = {name}({'' if self.target.name in BUILT_IN else 'Target'})"

    def _build(self) -> str:
        supported = self.found.options_for(self.scenario)
        options = {
            name: value
            for name, value in self.scenario.options.arguments().items()
            if name in supported
        }
        if self.through_adapter:
            return f"adapter.build(Samples(), {options!r})"
        arguments = "".join(
            f", {name}={value!r}" for name, value in {**self.found.required, **options}.items()
        )
        built_in = BUILT_IN.get(self.target.name)
        return f"{built_in.factory if built_in else 'Target'}(Samples(){arguments})"

    def _body(self) -> Iterator[str]:
        numbered = list(enumerate(self.program))
        if not self.scenario.leak_check or self.kind is not Kind.LEAK:
            yield from (line for number, step in numbered for line in self._guarded(number, step))
            return
        cycle = [
            numbered[0],
            *itertools.takewhile(lambda each: each[1] != steps.Build(), numbered[1:]),
        ]
        yield from ("counts = []", "for cycle in range(1, 10):")
        yield from (f"    {line}" for number, step in cycle for line in self._lines(number, step))
        yield from (
            "    if cycle % 3 == 0:",
            "        counts.append(census())",
            "assert_no_growth(counts)",
        )
        yield from self._lines(*numbered[-1])

    def _guarded(self, number: int, step: steps.Step) -> Iterator[str]:
        """The failing step, with the check that it fails."""
        lines = list(self._lines(number, step))
        if number != self.finding.step:
            yield from lines
        elif self.kind in (Kind.HANG, Kind.STALL):
            yield f"faulthandler.dump_traceback_later({self._patience():g}, exit=True)  # stuck:"
            yield from lines
            if not isinstance(step, steps.Exit):
                yield "faulthandler.cancel_dump_traceback_later()"
        elif self.kind is Kind.SPIN:
            is_pause = isinstance(step, steps.Pause)
            yield from lines * is_pause
            yield "before = cpu_seconds()"
            yield from [f"time.sleep({_SPIN_SECONDS:g})"] if is_pause else lines
            yield f"require(cpu_seconds() - before < {0.15 if is_pause else 0.6}, 'it spins')"
        elif self.kind is Kind.OVERRUN:
            allowed = self.found.contract.read_ahead * self.scenario.options.batch_size
            yield "time.sleep(3)"
            yield f"require(len(readers()) <= {allowed}, 'the loader reads on without limit')"
        else:
            yield from lines
            if self.keeps and self.kind is Kind.WRONG_DATA:
                yield "require(all(leaves(a) == b for a, b in kept), 'a kept batch has changed')"

    @property
    def keeps(self) -> bool:
        return any(getattr(step, "keep", False) for step in self.program)

    def _patience(self) -> float:
        contract = self.found.contract
        held = sum(
            self._hold_seconds(number)
            for number, step in enumerate(self.program)
            if isinstance(step, steps.Hold | steps.Delay)
        )
        held += self.fill_seconds * (self.fill_seconds > _FILL_SECONDS)
        if self.kind is Kind.STALL:
            return round(contract.stall_after + min(held, 1), 1)
        proved = self.finding.message.startswith("deadlock")
        return round(
            held
            + (
                _DEADLOCK_SECONDS
                if proved
                else contract.deadline(self.scenario.options.num_workers)
            ),
            1,
        )

    def _hold_seconds(self, number: int) -> float:
        """Through the waits that follow, and then as long as the supervisor would have held it."""
        hold = self.program[number]
        assert isinstance(hold, steps.Hold | steps.Delay)
        later = itertools.takewhile(
            lambda step: step != steps.Release(), self.program[number + 1 :]
        )
        waits = sum(
            isinstance(step, steps.Fill | steps.Pause | steps.KillWorker | steps.Signal)
            for step in later
        )
        return round(
            waits * self.fill_seconds
            + hold.seconds
            + 0.3
            + _SPIN_SECONDS * (self.kind is Kind.SPIN),
            2,
        )

    def _lines(self, number: int, step: steps.Step) -> list[str]:
        if isinstance(step, steps.IteratorStep):
            return self._iterator_lines(step)
        if isinstance(step, steps.SupervisorStep):
            return self._supervisor_lines(number, step)
        if isinstance(step, steps.Exit):
            kill = f"os.kill(os.getpid(), signal.{step.how})"
            leave = {
                "return": [],
                "raise": ["raise SystemExit('training failed')"],
                "sys.exit": [f"sys.exit({step.status})"],
            }
            is_judged_by_it = self.kind not in (Kind.HANG, Kind.STALL, Kind.ORPHAN, Kind.EXIT_NOISE)
            return [
                *["open(FOLDER + '/reached-the-end', 'w').close()"] * is_judged_by_it,
                *leave.get(step.how, [kill]),
            ]
        one_shot = self.found.rebuilt_each_epoch
        build = [f"loader = {self._build()}", *["seen = resumed = []"] * self.has(steps.Save)]
        return {
            "build": [] if one_shot else build,
            "drop-loader": [] if one_shot else ["loader = None"],
            "close": ["loader.close()"],
            "save": ["state, so_far = pickle.dumps(loader.state_dict()), list(seen)"],
            "load": [
                "loader.load_state_dict(pickle.loads(state))",
                "seen = resumed = list(so_far)",
            ],
            "collect": ["gc.collect()"],
        }[step.name]

    def _iterator_lines(self, step: steps.IteratorStep) -> list[str]:
        name = "second" if step.iterator else "iterator"
        seen = f"seen{'_by_second' * step.iterator}"
        if isinstance(step, steps.Break):
            return [f"{name} = None  # break"]
        if isinstance(step, steps.Next | steps.Finish):
            count = f", batches={step.batches}" if isinstance(step, steps.Next) else ""
            keep = ", keep=True" * step.keep
            return [f"take({name}, {seen}{count}{keep})" + "  # to the end" * (not count)]
        loader = self._build() if self.found.rebuilt_each_epoch else "loader"
        if self.has(steps.Save):
            return [f"{name}, {seen}, resumed = iter({loader}), resumed, []"]
        return [f"{name}, {seen} = iter({loader}), []"]

    def _supervisor_lines(self, number: int, step: steps.SupervisorStep) -> list[str]:
        match step:
            case steps.Hold():
                return [f"hold('{step.at} of {step.sample}', seconds={self._hold_seconds(number)})"]
            case steps.Delay():
                return [f"hold('line {step.line}', seconds={self._hold_seconds(number)})"]
            case steps.Release():
                return ["release()"]
            case steps.KillWorker():
                return [f"kill_a_worker(settle={self.fill_seconds:g})"]
            case steps.Signal():
                return [
                    f"handle(signal.{step.signal}, os.{'killpg' if step.to == 'group' else 'kill'})"
                ]
            case steps.Census():
                return []
        return [f"time.sleep({self.fill_seconds:g})  # let prefetch fill"]
