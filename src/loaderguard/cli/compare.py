"""Say which bugs came, changed and went between two reports."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console

from ..files.comparison import Change, compare
from ..judge.status import Status
from ..render.text import escape
from .console import console

_MOST_SCENARIOS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json", type=Path)
    parser.add_argument("new", metavar="NEW.json", type=Path)
    parser.add_argument("-v", "--verbose", action="store_true", help="name every scenario")


def run(arguments: argparse.Namespace) -> Status:
    found, out = compare(arguments.old, arguments.new), console()
    if found.lost:
        _print_section(out, f"Lost features ({len(found.lost)})", map(_one_line, found.lost))
    if found.differences:
        _print_section(out, "The loader has changed", map(_one_line, found.differences))
    for change in Change:
        if bugs := found.changes.get(change):
            most = None if arguments.verbose else _MOST_SCENARIOS
            lines = (
                line for bug, scenarios in bugs.items() for line in _lines(bug, scenarios, most)
            )
            _print_section(out, f"{change.value} ({len(bugs)})", lines)
    if unchecked := found.no_longer_checked:
        _print_section(out, f"No longer checked ({len(unchecked)})", map(_one_line, unchecked))
    if found.caveat:
        out.print(found.caveat, style="yellow")
    out.print(f"Unchanged: {found.still_passing} passing, {found.still_failing} failing")
    return found.status


def _print_section(out: Console, title: str, lines: Iterable[str]) -> None:
    out.print(title, style="bold")
    out.file.writelines(f"  {escape(line)}\n" for line in lines)
    out.print()


def _lines(bug: str, scenarios: Sequence[str], most: int | None) -> Iterator[str]:
    yield _one_line(bug)
    yield from (f"  {_one_line(scenario)}" for scenario in scenarios[:most])
    if left_out := len(scenarios) - len(scenarios[:most]):
        yield f"  and {left_out} more"


def _one_line(text: str) -> str:
    return " ".join(text.split())
