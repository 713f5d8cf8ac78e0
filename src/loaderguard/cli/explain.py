"""Say what a rule means, with an example and the usual fix."""

import argparse

from ..core.errors import UsageError, suggestion
from ..findings import Kind, Rule
from ..render.rules import entries, explained
from .console import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "rule", nargs="?", metavar="RULE", help="a rule or a kind of bug (default: list the rules)"
    )


def run(arguments: argparse.Namespace) -> int:
    out = console()
    if arguments.rule is None:
        for rule, entry in entries().items():
            out.print(f"{rule:<19} {entry.means}")
        return 0
    name = arguments.rule.strip().lower().replace("_", "-")
    rules = [rule for rule in Rule if rule == name] or [rule for rule in Rule if rule.kind == name]
    if not rules:
        near = suggestion(name, [*Rule, *Kind])
        raise UsageError(f"there is no rule {name!r}.{near} `loaderguard explain` lists them.")
    out.print("\n\n".join(map(explained, rules)))
    return 0
