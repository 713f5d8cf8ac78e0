"""Recognises the ranks of a distributed job by the variables that their launcher sets."""

from .. import linux
from ..observe.linux import process
from ..targets.built_in import internals

_OF_SCHEDULERS = ("OMPI_COMM_WORLD_RANK", "SLURM_PROCID")


def rank_of(pid: int) -> str | None:
    """The rank that a launcher gave to this process, and not to one of its ancestors.

    A job may set RANK for itself, and a helper that it starts then inherits that. So RANK alone
    counts only if a sibling has another.
    """
    given = _variables_given_to(pid)
    rank = _rank_in(given)
    if rank is None or given.keys() & {*_OF_SCHEDULERS, *internals().launcher_variables}:
        return rank
    others = (_rank_in(_variables_given_to(p)) for p in linux.children(process.parent_of(pid)))
    return rank if any(other not in (None, rank) for other in others) else None


def _variables_given_to(pid: int) -> dict[str, str]:
    inherited = process.environment_of(process.parent_of(pid))
    return dict(process.environment_of(pid).items() - inherited.items())


def _rank_in(variables: dict[str, str]) -> str | None:
    names = ("RANK", *internals().rank_variables, *_OF_SCHEDULERS)
    return next((variables[name] for name in names if name in variables), None)
