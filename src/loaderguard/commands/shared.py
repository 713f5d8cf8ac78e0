"""Arguments and output that several commands share."""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from rich import progress
from rich.console import Console

from ..baseline import Baseline, Known
from ..capabilities import Capabilities
from ..explain import harmless
from ..findings import Result
from ..reports import RENDERERS, Reports
from ..status import UsageError
from ..targets import MEMORY_CAP_MIB, Target, resolve
from ..targets.built_in import BUILT_IN
from ..writing import require_writable

_LINE_EVERY_SECONDS = 5.0


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help=f"{', '.join(BUILT_IN)}, package.module:name or file.py:name (default: reference)",
    )
    add_target_options(parser)


def add_target_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--like", metavar="NAME", help="use the arguments and contract of this named target"
    )
    parser.add_argument(
        "--python", metavar="EXE", help="the interpreter that runs the loader (3.7 or newer)"
    )
    parser.add_argument(
        "--memory-cap",
        metavar="MIB",
        type=positive(int),
        help=f"a process that grows past this is a leak (default: {MEMORY_CAP_MIB})",
    )


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (content, _) in RENDERERS.items():
        parser.add_argument(f"--{name}", metavar="FILE", type=Path, help=f"write {content} here")


def reports_from(arguments: argparse.Namespace) -> Reports:
    paths = {name: path for name in RENDERERS if (path := getattr(arguments, name))}
    return Reports(paths, getattr(arguments, "baseline", None))


def add_baseline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline", metavar="FILE", type=Path, help="known findings, which do not fail the run"
    )
    parser.add_argument(
        "--update-baseline", action="store_true", help="write this run's findings into it"
    )


def baseline_from(arguments: argparse.Namespace) -> Baseline:
    path = arguments.baseline
    if arguments.update_baseline:
        if path is None:
            raise UsageError("--update-baseline needs --baseline FILE")
        require_writable(path)
    if path is None or (arguments.update_baseline and not path.exists()):
        return Baseline()
    if not path.exists():
        raise UsageError(f"{path}: no such file; --update-baseline writes it")
    return Baseline.load(path)


def update_baseline(
    out: Console,
    path: Path,
    baseline: Baseline,
    results: Sequence[Result],
    gone: Sequence[Known] = (),
) -> Baseline:
    added = baseline.update(path, results, gone)
    advice = ". Give each new one its reason." if added else ""
    out.print(f"{path}: {added} added, {len(gone)} removed{advice}")
    return Baseline.load(path)


def add_jobs_argument(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive(int),
        help=f"{what} at a time (default: two for each core, at most 8)",
    )


def add_fresh_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fresh", action=argparse.BooleanOptionalAction, help="a new interpreter for each scenario"
    )


def jobs_from(arguments: argparse.Namespace) -> int:
    """Much of a scenario is waiting, so cores are shared."""
    return int(arguments.jobs or min(8, 2 * len(os.sched_getaffinity(0))))


def target_from(arguments: argparse.Namespace) -> Target:
    name = "reference" if arguments.target is None else arguments.target
    return resolve(name, arguments.like, arguments.python, arguments.memory_cap)


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
        return value

    return number


def console() -> Console:
    """No markup and no wrapping: a target's text stays text, and a path stays whole."""
    return Console(file=sys.stdout, markup=False, emoji=False, highlight=False, soft_wrap=True)


def heading(target: Target, found: Capabilities) -> str:
    versions = [
        f"Python {found.python}",
        *(f"{name} {version}" for name, version in found.frameworks.items()),
        *(f"{name} from {folder}" for name, folder in found.not_installed.items()),
    ]
    like = f" like {target.like}" if target.like else ""
    caveat = f"; {found.caveat}" if found.caveat else ""
    return harmless(f"{target.name}{like} ({', '.join(versions)}{caveat})")


class Progress:
    """A live bar on a terminal; elsewhere a line every few seconds."""

    def __init__(self, out: Console) -> None:
        self._out = out
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=out,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._last_line = time.monotonic()

    def update(self, done: float, total: float, text: str) -> None:
        self._bar.update(self._task, completed=done, total=total, description=text)
        if not self._out.is_terminal and time.monotonic() - self._last_line >= _LINE_EVERY_SECONDS:
            self._last_line = time.monotonic()
            self._out.print(f"... {text}")

    def __enter__(self) -> Self:
        if self._out.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._out.is_terminal:
            self._bar.stop()
