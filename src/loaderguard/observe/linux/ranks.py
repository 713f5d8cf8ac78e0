"""Recognises the ranks of a distributed job by the variables that their launcher sets."""

from ...subject import linux
from . import process

_RANK_VARIABLES = ("RANK", "PADDLE_TRAINER_ID", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_SET_ONLY_BY_LAUNCHERS = {"TORCHELASTIC_RUN_ID", *_RANK_VARIABLES[1:]}


def rank_of(pid: int) -> str | None:
    """The rank that a launcher gave to this process, and not to one of its ancestors.

    A job may set RANK for itself, and a helper that it starts then inherits that. So RANK alone
    counts only if a sibling has another.
    """
    given = _variables_given_to(pid)
    rank = _rank_in(given)
    if rank is None or not _SET_ONLY_BY_LAUNCHERS.isdisjoint(given):
        return rank
    others = (_rank_in(_variables_given_to(p)) for p in linux.children(process.parent_of(pid)))
    return rank if any(other not in (None, rank) for other in others) else None


def _variables_given_to(pid: int) -> dict[str, str]:
    inherited = process.environment_of(process.parent_of(pid))
    return dict(process.environment_of(pid).items() - inherited.items())


def _rank_in(variables: dict[str, str]) -> str | None:
    return next((variables[name] for name in _RANK_VARIABLES if name in variables), None)
