"""Say which bugs came, changed and went between two reports."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ..files.comparison import Change, compare
from ..judge.status import Status
from ..render.text import escape
from .console import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json", type=Path)
    parser.add_argument("new", metavar="NEW.json", type=Path)
    parser.add_argument("-v", "--verbose", action="store_true", help="name every scenario")


def run(arguments: argparse.Namespace) -> Status:
    found, out = compare(arguments.old, arguments.new), console()
    sections = {
        change.value: [
            f"{bug}, in {_named(scenarios, arguments.verbose)}"
            for bug, scenarios in found.changes.get(change, {}).items()
        ]
        for change in Change
    }
    sections["No longer checked"] = found.no_longer_checked
    for title, lines in sections.items():
        if lines:
            out.print(f"{title} ({len(lines)})", style="bold")
            out.file.writelines(f"  {escape(' '.join(line.split()))}\n" for line in lines)
            out.print()
    out.print(f"Unchanged: {found.still_passing} passing, {found.still_failing} failing")
    return found.status


def _named(scenarios: Sequence[str], verbose: bool) -> str:
    if verbose or len(scenarios) == 1:
        return ", ".join(scenarios)
    return f"{scenarios[0]} and {len(scenarios) - 1} more"
