"""`--baseline` and `--update-baseline`, for `check` and `fuzz`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UsageError
from ..core.wording import counted
from ..files import baseline_scope
from ..files.baseline import Baseline
from ..files.baseline_update import update
from ..files.bug import Bug
from ..files.record import Seen
from ..files.writing import require_writable
from ..findings import Result
from ..run.session import Session
from ..triage.changes import versions_of
from .events import BaselineUpdated, Listener, Remark
from .settings import Settings


def load_baseline(settings: Settings) -> Baseline:
    path, target = settings.baseline, settings.target
    if settings.update_baseline:
        if path is None:
            raise UsageError("--update-baseline needs --baseline FILE")
        require_writable(path)
    if path is None or (settings.update_baseline and not path.exists()):
        return Baseline()
    if not path.exists():
        raise UsageError(f"{path}: no such file; --update-baseline writes it")
    baseline = Baseline.load(path)
    if not settings.is_target_named:
        baseline.require_default_target(path, target, is_updated=settings.update_baseline)
    if settings.update_baseline:
        baseline.require_target(path, target)
    return baseline


def flags_of(session: Session) -> list[str]:
    """A subclass is like its base whether or not the flag says so."""
    target = session.target
    if target.like == session.capabilities.base:
        target = replace(target, like=None)
    return baseline_scope.flags_of(target, fresh=session.fresh, wall_clock=session.wall_clock)


def update_baseline(
    path: Path,
    session: Session,
    bugs: Sequence[Bug],
    emit: Listener,
    results: Sequence[Result] | None = None,
    existing: Collection[str] | None = None,
    cases: Sequence[Seen] = (),
    *,
    is_whole: bool = False,
) -> Baseline:
    """Without the catalogue's `results`, nothing is removed and the features stay as they are.

    `cases` go into the record. If the run `is_whole`, they take the place of all that it had.
    """
    # The file is read again, because it may have been edited during the run.
    old = Baseline.load(path) if path.exists() else Baseline()
    old.require_target(path, session.target)
    flags, name = flags_of(session), baseline_scope.name_for(path, session.target)
    gone = old.gone(results or (), existing, flags)
    features = None if results is None else session.capabilities.features
    if gone and old.target is None and old.features and set(old.features) != set(features or ()):
        raise UsageError(
            f"{path} names no target, and lists other features than {session.target.name} has, so "
            f'nothing was removed. If it is for this target, add the line: target = "{name}"'
        )
    if not baseline_scope.covers(flags, old.flags, ()):
        features = None
    versions, record = versions_of(session), old.record
    if cases:
        record = record.updated(cases, versions, whole=is_whole and features is not None)
    done = update(path, old, bugs, gone, features, target=name, flags=flags, record=record)
    new = Baseline.load(path)
    untested = list(new.untested(results or (), flags))
    removed = [feature for feature in old.features or () if feature not in (new.features or ())]
    kept_for = None
    if features is None and results is not None and new.features_missing_from(session.capabilities):
        kept_for = old.flags or ()
    counts = done.added, done.migrated, done.removed
    emit(BaselineUpdated(path, *counts, gone, removed, untested, kept_for))
    if cases:
        recorded = counted(sum(bool(case.steady) for case in cases), "case")
        emit(Remark(f"{path}: recorded what the loader does in {recorded}"))
    for accepted in old.record.differences_in(cases, old.record.room_on(versions)):
        emit(Remark(f"  accepted: {accepted}"))
    return new
