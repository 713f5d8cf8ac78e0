"""`--baseline` and `--update-baseline`, for `check` and `fuzz`."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from ..core.errors import UsageError
from ..files import baseline_scope
from ..files.baseline import Baseline
from ..files.baseline_update import update
from ..files.writing import require_writable
from ..findings import Result
from ..judge.features import in_words
from ..run.guard import Guard
from ..targets import Target
from ..triage.bugs import Cause
from .report_files import output_path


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


def baseline_from(arguments: argparse.Namespace, target: Target) -> Baseline:
    path = arguments.baseline
    if arguments.update_baseline:
        if path is None:
            raise UsageError("--update-baseline needs --baseline FILE")
        require_writable(path)
    if path is None or (arguments.update_baseline and not path.exists()):
        return Baseline()
    if not path.exists():
        raise UsageError(f"{path}: no such file; --update-baseline writes it")
    baseline = Baseline.load(path)
    if arguments.target is None:
        baseline.require_default_target(path, target, is_updated=arguments.update_baseline)
    if arguments.update_baseline:
        baseline.require_target(path, target)
    return baseline


def flags_of(guard: Guard) -> list[str]:
    """A subclass is like its base whether or not the flag says so."""
    target = guard.target
    if target.like == guard.capabilities.base:
        target = replace(target, like=None)
    return baseline_scope.flags_of(target, fresh=guard.fresh, wall_clock=guard.wall_clock)


def update_baseline(
    out: Console,
    path: Path,
    guard: Guard,
    causes: Sequence[Cause],
    results: Sequence[Result] | None = None,
    existing: Collection[str] | None = None,
) -> Baseline:
    """Without the catalogue's `results`, nothing is removed and the features stay as they are."""
    # The file is read again, because it may have been edited during the run.
    old = Baseline.load(path) if path.exists() else Baseline()
    old.require_target(path, guard.target)
    flags, name = flags_of(guard), baseline_scope.name_for(path, guard.target)
    gone = old.gone(results or (), existing, flags)
    features = None if results is None else guard.capabilities.features
    if gone and old.target is None and old.features and set(old.features) != set(features or ()):
        raise UsageError(
            f"{path} names no target, and lists other features than {guard.target.name} has, so "
            f'nothing was removed. If it is for this target, add the line: target = "{name}"'
        )
    if not baseline_scope.covers(flags, old.flags, ()):
        features = None
    found = [(cause.as_bug(), cause.group) for cause in causes]
    done = update(path, old, found, gone, features, target=name, flags=flags)
    new = Baseline.load(path)
    migrated = f", {done.migrated} of format 1 migrated" if done.migrated else ""
    advice = ". Give each new one its reason." if done.added else ""
    out.print(f"{path}: {done.added} added, {done.removed} removed{migrated}{advice}")
    for entry in gone:
        out.print(f"  removed {entry.name}: {entry.title or entry}")
        out.print(f"    its reason was: {' '.join(entry.reason.split())}")
    for feature in old.features or ():
        if feature not in (new.features or ()):
            out.print(f"  removed the feature {in_words(feature)}")
    for entry, own in new.untested(results or (), flags):
        out.print(f"  kept {entry.name}: it was found with {' '.join(own) or 'no flags'}")
    if features is None and results is not None and new.features_missing_from(guard.capabilities):
        out.print(f"  kept the features: they are for {' '.join(old.flags or ()) or 'no flags'}")
    return new
