"""List the regressions by family, the sweeps, and the targets that have a name."""

import argparse
import itertools

from ..judge.status import Status
from ..regression import catalogue
from ..render.text import escape
from ..sweeps import SWEEPS
from ..targets import registered
from ..targets.built_in import built_in_targets
from .console import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also list scenarios and known-bad variants"
    )


def run(arguments: argparse.Namespace) -> Status:
    out = console()
    for family, members in itertools.groupby(catalogue(), lambda regression: regression.family):
        out.print(f"{family}: {family.summary}", style="bold")
        for regression in members:
            out.print(f"  {regression.name}\n    {regression.title}\n    {regression.source}")
            out.print(f"    shown on {regression.evidence}")
            if arguments.verbose:
                own = [scenario.name for scenario in regression.scenarios]
                for name in (*own, *regression.shares):
                    out.print(f"      {name}")
                for variant in regression.variants:
                    out.print(f"      variant {variant.target} ({variant.kind})")
        out.print()
    out.print("sweeps", style="bold")
    for sweep in SWEEPS:
        out.print(f"  {sweep.name:<19} {sweep.family}: {sweep.title}")
    out.print()
    out.print("targets", style="bold")
    places = {name: target.factory for name, target in built_in_targets().items()} | registered()
    for name, place in places.items():
        out.print(escape(f"  {name:<19} {place}"))
    return Status.CLEAN
