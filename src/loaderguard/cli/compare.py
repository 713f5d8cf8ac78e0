"""Say what broke, what changed and what was fixed between two reports."""

import argparse
from pathlib import Path

from ..files.comparison import compare
from ..judge.status import Status
from ..render.text import escape
from .console import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json", type=Path)
    parser.add_argument("new", metavar="NEW.json", type=Path)


def run(arguments: argparse.Namespace) -> Status:
    found, out = compare(arguments.old, arguments.new), console()
    sections = {
        "Broke": found.broke,
        "Changed": found.changed,
        "New, but in the baseline": found.new_but_known,
        "Fixed": found.fixed,
        "No longer checked": found.no_longer_checked,
    }
    for title, lines in sections.items():
        if lines:
            out.print(f"{title} ({len(lines)})", style="bold")
            out.file.writelines(f"  {escape(' '.join(line.split()))}\n" for line in lines)
            out.print()
    out.print(f"Unchanged: {found.still_passing} passing, {found.still_failing} failing")
    return found.status
