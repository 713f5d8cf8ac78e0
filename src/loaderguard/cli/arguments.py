"""Arguments that several commands share."""

import argparse
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..engine.report_files import RENDERERS, DestinationError, ReportFiles
from ..files.settings import nearest_settings
from ..targets import MEMORY_CAP_MIB, Target, registered, resolve
from ..targets.built_in import built_in_targets
from ..targets.overrides import REPEATABLE, Overrides

_OF_THE_TARGET = ("like", "python", "baseline", "k", *REPEATABLE, "dataset", *RENDERERS)
_TARGET = re.compile(r".*\.py:[\w.]*|[^\W\d][\w.]*:[^\W\d][\w.]*")
_OUTPUT_SUFFIXES = (".json", ".xml", ".md", ".html", ".htm", ".txt", ".toml")
_OVERRIDES = {
    "--option": ("NAME=VALUE[,VALUE...]", "a keyword of the target's own, or a pin on one of ours"),
    "--rename": ("OURS=THEIRS", "pass our option under the target's name for it"),
    "--contract": ("FIELD=VALUE", "what the target does by design, such as ordered=false"),
}


def apply_settings(arguments: argparse.Namespace, *, leaving_out: tuple[str, ...] = ()) -> None:
    """Fill in from pyproject.toml what the command line leaves out."""
    if arguments.target is None:
        _refuse_targets_as_files(arguments)
    settings = nearest_settings()
    named = [name for name in (settings.get("target"), arguments.target) if name is not None]
    if len(set(map(_canonical, named))) > 1:
        leaving_out += _OF_THE_TARGET
    if "option" not in leaving_out:  # A flag replaces only the setting that has its name.
        merged = Overrides.of(settings).updated_by(Overrides.of(vars(arguments)))
        vars(arguments).update(merged.to_json())
    for name, value in settings.items():
        if name not in leaving_out and getattr(arguments, name, "not an option") is None:
            setattr(arguments, name, value)


def _refuse_targets_as_files(arguments: argparse.Namespace) -> None:
    """In `check --html torch`, the default target would be checked in place of the one meant."""
    for flag in (*RENDERERS, "out", "corpus", "baseline"):
        name = str(getattr(arguments, flag, None) or "")
        if name and (name in built_in_targets() or name in registered()):
            raise DestinationError(f"--{flag}: {name!r} is a target. Is a file name missing?")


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


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        help="also print known bugs in full, and each scenario that fails",
    )


def add_run_arguments(parser: argparse.ArgumentParser, what: str) -> None:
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


def add_baseline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        metavar="FILE",
        type=output_path,
        help="known findings, which do not fail the run",
    )
    parser.add_argument(
        "--update-baseline", action="store_true", help="write this run's findings into it"
    )


def output_path(text: str) -> Path:
    """An argument's type. When its value is forgotten, the target takes that place."""
    path = Path(text)
    if path.suffix == ".py" or (_TARGET.fullmatch(text) and path.suffix not in _OUTPUT_SUFFIXES):
        raise argparse.ArgumentTypeError(f"{text!r} looks like a target. Is a file name missing?")
    return path


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (content, _) in RENDERERS.items():
        parser.add_argument(
            f"--{name}", metavar="FILE", type=output_path, help=f"write {content} here"
        )


def report_paths(arguments: argparse.Namespace) -> dict[str, Path]:
    return {name: path for name in RENDERERS if (path := getattr(arguments, name, None))}


def report_files_from(arguments: argparse.Namespace, target: Target) -> ReportFiles:
    inputs = {"the file of --baseline": arguments.baseline, **source_of(target)}
    return ReportFiles(report_paths(arguments), inputs)


def settings_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """The fields of `engine.settings.Settings`."""
    return {
        "target": target_from(arguments),
        "is_target_named": arguments.target is not None,
        "fresh": bool(arguments.fresh),
        "wall_clock": bool(arguments.wall_clock),
        "jobs": arguments.jobs,
        "baseline": arguments.baseline,
        "update_baseline": arguments.update_baseline,
        "out": arguments.out,
    }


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


def not_negative(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"must be 0 or more, not {text}")
    return float(text)
