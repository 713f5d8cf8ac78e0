"""Plays the loader once for each rank. The ranks take turns, and join no process group."""

from ..findings import Finding
from ..judge.audit.lifecycle import check_lifecycle
from ..judge.audit.play import Play
from ..judge.audit.ranks import check_shares, check_steps
from ..judge.audit.reference import Reference
from ..judge.doubt import Doubt, findings_in
from ..subject.audit.events import Described
from . import scenarios
from .plays import Plays


def audit_ranks(plays: Plays, whole: Reference | None, trial: Play) -> list[Finding | Doubt]:
    """A program may seed its ranks alike or apart, so a fault has to show either way."""
    if whole is None:
        other = plays.pinned(trial.workers)
        whole = Reference(trial, other if other.has_read_an_epoch else trial)
    apart = _play_ranks(plays, whole, trial, seeded_apart=True)
    if not (faults := [found.details for found in findings_in(apart)]):
        return apart
    alike = _play_ranks(plays, whole, trial, seeded_apart=False)
    confirmed = [e for e in alike if isinstance(e, Doubt) or e.details in faults]
    return confirmed or [Doubt("the ranks are sound only if the program seeds them all alike")]


def _play_ranks(
    plays: Plays, whole: Reference, trial: Play, *, seeded_apart: bool
) -> list[Finding | Doubt]:
    size = plays.limits.world_size or max(2, trial.described.defaults.get("world_size") or 0)
    ranks = []
    for rank in range(size):
        doing = f"rank {rank} of {size}"
        place = {"rank": rank, "world_size": size, "seed": rank * seeded_apart}
        play = plays.play(doing, scenarios.ONE_EPOCH, workers=trial.workers, **place)
        if not play.history.has(Described):
            plays.refuse_if_it_fails(play, f" for {doing}")
        if not (play.has_read_an_epoch or play.epochs[0].has_ended):
            return [*check_lifecycle(play, trial), Doubt(f"{doing} could not be read")]
        ranks.append(play)
    return [*check_steps(ranks), *check_shares(whole, ranks)]
