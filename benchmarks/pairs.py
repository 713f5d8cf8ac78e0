"""Measures whether a known bug hides a second one, on random pairs of the known-bad variants.

A fork has the first variant's bug, and a baseline of it. It then gains the second variant's bug
too, and `check` must fail. Each run has the scenarios of both variants. A pair is drawn again if
a loader that is made of both does not show both bugs, as when one overrides the other's method.
"""

import argparse
import dataclasses
import itertools
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import like_reference, table, variants

from loaderguard.loader.base import Parts
from loaderguard.loader.dataloader import DataLoader


def source_of(*loaders):
    """A module whose `Loader` inherits from each of these, as do its parts from theirs."""

    def joined(name, classes):
        classes = [c for c in classes if not any(c in other.__mro__[1:] for other in classes)]
        imports.update(f"import {c.__module__}" for c in classes)
        bases = dict.fromkeys(f"{c.__module__}.{c.__name__}" for c in classes)
        return f"class {name}({', '.join(bases)}):"

    imports, lines = {"from loaderguard.loader.base import Parts"}, []
    fields = [field.name for field in dataclasses.fields(Parts)]
    for field in fields:
        lines.append(joined(field, [getattr(loader.parts, field) for loader in loaders]) + " pass")
    lines.append(joined("Loader", loaders) + f" parts = Parts({', '.join(fields)})")
    return "\n".join([*sorted(imports), *lines, ""])


class Fork:
    def __init__(self, folder):
        self.file, self.baseline = Path(folder, "fork.py"), Path(folder, "known.toml")
        self.target = f"{self.file}:Loader"

    def has(self, *bugs):
        # Bytecode of the same second and size would pass for the new file's.
        shutil.rmtree(self.file.with_name("__pycache__"), ignore_errors=True)
        self.file.write_text(source_of(*(variant.loader for _, variant in bugs)))

    def shows(self, bugs):
        with like_reference(self.target) as session:
            return all(
                variant.kind in {finding.kind for finding in result.findings}
                for regression, variant in bugs
                for result in [session.judge(regression.scenario(variant.scenario), "pair")]
            )

    def check(self, bugs, *flags):
        selection = " or ".join(map(id_of, bugs))
        command = [sys.executable, "-m", "loaderguard", "check", self.target, "-k", selection]
        command += ["--like", "reference", "--baseline", self.baseline, *flags]
        return subprocess.run(command, capture_output=True, cwd=self.file.parent).returncode


def id_of(bug):
    regression, variant = bug
    is_shared = variant.scenario in regression.shares
    return variant.scenario if is_shared else f"{regression.name}/{variant.scenario}"


def partners_of(first, bugs, fork):
    for second in bugs:
        if second[1].loader is not first[1].loader:
            fork.has(second, first)
            if fork.shows([second, first]):
                yield second


def pairs(bugs, arguments):
    """Yields each pair with the status of its check. A few pairs share each first bug."""
    draw = random.Random(arguments.seed)
    for first in draw.sample(bugs, arguments.firsts):
        with tempfile.TemporaryDirectory() as folder:
            fork = Fork(folder)
            partners = partners_of(first, draw.sample(bugs, len(bugs)), fork)
            seconds = list(itertools.islice(partners, arguments.seconds))
            fork.has(first)
            fork.check([first, *seconds], "--update-baseline")
            if fork.check([first, *seconds], "--shrink-seconds=0"):
                sys.exit(f"{first[1].loader.__name__} fails its own baseline")
            for second in seconds:
                fork.has(second, first)
                yield first, second, fork.check([first, second], "-x", "--shrink-seconds=0")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--firsts", type=int, default=20, help="how many baselines")
    parser.add_argument("--seconds", type=int, default=5, help="how many second bugs for each")
    parser.add_argument("--seed", type=int, default=0)
    by_loader = {bug[1].loader: bug for bug in variants() if issubclass(bug[1].loader, DataLoader)}
    statuses = []

    def row(first, second, status):
        statuses.append(status)
        fate = "caught" if status == 1 else f"MISSED, with status {status}"
        return first[1].loader.__name__, second[1].loader.__name__, fate

    drawn = pairs(list(by_loader.values()), parser.parse_args())
    table(["Known bug", "Second bug", "Fate"], itertools.starmap(row, drawn))
    print(f"The second bug failed the check in {statuses.count(1)} of {len(statuses)} pairs.")


if __name__ == "__main__":
    main()
