"""Set up a project: the pyproject.toml table, a tox environment and a baseline."""

import argparse
from pathlib import Path
from typing import Any

from ..engine.init import set_up_project
from ..targets import Target
from . import check
from .arguments import add_target_options, target_from
from .console import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="as for check")
    add_target_options(parser)
    parser.add_argument("-k", metavar="EXPR", help="check only the scenarios that match")


def run(arguments: argparse.Namespace) -> int:
    target = target_from(arguments)
    given = {
        name: getattr(arguments, name) for name in ("target", "like", "python", "memory_cap", "k")
    }
    settings = {name.replace("_", "-"): value for name, value in given.items() if value}
    return set_up_project(
        target, settings, lambda path: _make_baseline(path, settings, target), console().print
    )


def _make_baseline(baseline: Path, settings: dict[str, Any], target: Target) -> int:
    parser = argparse.ArgumentParser()
    check.add_arguments(parser)
    flags = [f"--{name}={value}" for name, value in settings.items() if name not in ("target", "k")]
    flags += (f"{flag}={value}" for flag, value in target.overrides.as_flags())
    flags += [f"-k={settings['k']}"] if "k" in settings else []
    flags += [f"--baseline={baseline}", "--update-baseline", settings["target"]]
    return check.run(parser.parse_args(flags))
