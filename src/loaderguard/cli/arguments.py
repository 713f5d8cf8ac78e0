"""Arguments that several commands share."""

import argparse
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.console import Console

from ..core.errors import UsageError
from ..files.baseline import Baseline
from ..files.baseline_update import update
from ..files.known import Known
from ..files.settings import nearest_settings
from ..files.writing import require_writable
from ..observe.linux.machine import usable_cores
from ..render.text import escape
from ..run.guard import Guard
from ..targets import MEMORY_CAP_MIB, Target, resolve
from ..targets.built_in import built_in_targets
from ..targets.overrides import REPEATABLE, Overrides
from ..triage.bugs import Cause
from .report_files import RENDERERS, ReportFiles

_OF_THE_TARGET = ("like", "python", "baseline", "k", *REPEATABLE, "dataset", *RENDERERS)
_OVERRIDES = {
    "--option": ("NAME=VALUE[,VALUE...]", "a keyword of the target's own, or a pin on one of ours"),
    "--rename": ("OURS=THEIRS", "pass our option under the target's name for it"),
    "--contract": ("FIELD=VALUE", "what the target does by design, such as ordered=false"),
}


def apply_settings(arguments: argparse.Namespace, *, leaving_out: tuple[str, ...] = ()) -> None:
    """Fill in from pyproject.toml what the command line leaves out."""
    settings = nearest_settings()
    named = [each for each in (settings.get("target"), arguments.target) if each is not None]
    if len(set(map(_canonical, named))) > 1:
        leaving_out += _OF_THE_TARGET
    if "option" not in leaving_out:  # A flag replaces only the setting that has its name.
        merged = Overrides.of(settings).updated_by(Overrides.of(vars(arguments)))
        vars(arguments).update(merged.to_json())
    for name, value in settings.items():
        if name not in leaving_out and getattr(arguments, name, "not an option") is None:
            setattr(arguments, name, value)


def _canonical(name: str) -> tuple[str, str]:
    target = Target(name)
    place, attribute = target.location
    return os.path.realpath(place) if target.is_file else place, attribute


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(built_in_targets())
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help=f"{names}, package.module:name or file.py:name (default: reference)",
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
    for flag, (form, meaning) in _OVERRIDES.items():
        parser.add_argument(flag, metavar=form, action="append", help=f"{meaning}; repeatable")
    parser.add_argument(
        "--dataset",
        metavar="map|iterable",
        help="the one kind of dataset that the target takes; iterable has __iter__ alone",
    )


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
    causes: Sequence[Cause],
    gone: Sequence[Known] = (),
    features: Sequence[str] | None = None,
) -> Baseline:
    """The file is read again, because it may have been edited during the run."""
    current = Baseline.load(path) if path.exists() else Baseline()
    done = update(path, current, [(each.as_bug(), each.group) for each in causes], gone, features)
    migrated = f", {done.migrated} of format 1 migrated" if done.migrated else ""
    advice = ". Give each new one its reason." if done.added else ""
    out.print(escape(f"{path}: {done.added} added, {done.removed} removed{migrated}{advice}"))
    return Baseline.load(path)


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also print each scenario that fails"
    )


def add_play_arguments(parser: argparse.ArgumentParser, what: str) -> None:
    """`jobs_from` and `guard_from` read these."""
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive(int),
        help=f"{what} at a time (default: two for each core, at most 8)",
    )
    parser.add_argument(
        "--fresh", action=argparse.BooleanOptionalAction, help="a new interpreter for each scenario"
    )
    add_wall_clock_argument(parser)


def add_wall_clock_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wall-clock",
        action=argparse.BooleanOptionalAction,
        help="wait out the loader's timeouts instead of skipping them",
    )


def jobs_from(arguments: argparse.Namespace) -> int:
    """Much of a scenario is waiting, so cores are shared."""
    return int(arguments.jobs or min(8, 2 * usable_cores()))


def guard_from(arguments: argparse.Namespace, target: Target) -> Guard:
    return Guard(target, fresh=bool(arguments.fresh), wall_clock=bool(arguments.wall_clock))


def report_files_from(arguments: argparse.Namespace, target: Target) -> ReportFiles:
    inputs = {"the file of --baseline": arguments.baseline, **source_of(target)}
    return ReportFiles(arguments, inputs)


def target_from(arguments: argparse.Namespace) -> Target:
    name = "reference" if arguments.target is None else arguments.target
    return resolve(
        name, arguments.like, arguments.python, arguments.memory_cap, Overrides.of(vars(arguments))
    )


def source_of(target: Target) -> dict[str, Path]:
    return {"the target": Path(target.location[0])} if target.is_file else {}


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be more than 0, not {text}")
        return value

    return number
