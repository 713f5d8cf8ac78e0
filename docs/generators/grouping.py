"""Prints docs/grouping.md: how many bugs `check` makes of each known-bad variant, and of pairs."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from loaderguard.loader.dataloader import DataLoader
from loaderguard.regression import catalogue

INTRODUCTION = """\
# Variants as bugs

Each known-bad variant of the reference loader has one planted fault. Here each has met the whole
catalogue, and the table gives the [bugs](bugs.md) that `check` made of its failures. The pairs are
drawn at random, and each is one loader with both faults. A script showed each bug, unless its
row says otherwise.
Where a pair lacks one fault's bug, the other fault has overridden or masked it.
Made by `python docs/generators/grouping.py > docs/grouping.md`.
"""
PAIR = """\
from dataclasses import fields
from loaderguard.loader.dataloader import Parts
from {0.__module__} import {0.__name__} as One
from {1.__module__} import {1.__name__} as Other

def both(name):
    one, other = getattr(One.parts, name), getattr(Other.parts, name)
    if issubclass(one, other) or issubclass(other, one):
        return one if issubclass(one, other) else other
    return type(name, (one, other), {{}})

class Pair(One, Other):
    parts = Parts(**{{each.name: both(each.name) for each in fields(Parts)}})
"""


def described(bug):
    script = "" if bug["script_shows"] else ", **no script shows it**"
    return f"{bug['title']} ({len(bug['scenarios'])}{script})"


def row(name, target, folder):
    file = folder / "report.json"
    command = [sys.executable, "-m", "loaderguard", "check", target, "--like=reference"]
    subprocess.run(
        [*command, f"--json={file}", "--html=page.html"], stdout=subprocess.DEVNULL, cwd=folder
    )
    report = json.loads(file.read_text())
    file.unlink()
    failed = sum(result["verdict"] == "fail" for result in report["results"])
    titles = "<br>".join(map(described, report["bugs"]))
    print(f"| {name} | {failed} | {len(report['bugs'])} | {titles} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=8)
    parser.add_argument("-k", default="", help="only the variants with one of these in their name")
    arguments = parser.parse_args()
    variants = {
        variant.loader: variant.target
        for regression in catalogue()
        for variant in regression.variants
    }
    head = "| {} | Scenarios failed | Bugs | Titles, and their scenarios |\n|---|---|---|---|"
    print(INTRODUCTION)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(head.format("Variant"))
        for loader, target in variants.items():
            if any(word in loader.__name__ for word in arguments.k.split(" ")):
                row(loader.__name__, target, folder)
        print(f"\n{head.format('Pair')}")
        loaders = [variant for variant in variants if issubclass(variant, DataLoader)]
        drawn = random.Random(0).sample(loaders, 2 * arguments.pairs)
        for regression, other in zip(drawn[::2], drawn[1::2], strict=True):
            (folder / "pair.py").write_text(PAIR.format(regression, other))
            row(f"{regression.__name__} and {other.__name__}", "pair.py:Pair", folder)


if __name__ == "__main__":
    main()
