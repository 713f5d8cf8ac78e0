"""Finds the built-in targets: each module of this folder that assigns `TARGET`.

Such a module imports its framework, which is installed only in the target's interpreter. So the
assignment is read from the source, and may hold only literals and the classes below.
"""

from __future__ import annotations

import ast
import functools
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from ..core.fields import non_defaults

DECLARATION = "TARGET"


@dataclass(frozen=True)
class Recipe:
    """Source text, with which a stand-alone script does what the adapter does."""

    imports: str = ""
    embeds: tuple[str, ...] = ()
    """Files of this folder to copy in, less their adapters. Their `make_loader` is the factory."""
    iterable_base: str = ""
    worker_info: str = "None"
    transform: str | None = None
    tensor: str = "values"
    draw: str = "None"
    seed: str = ""
    generator: str = "numpy.random.default_rng({})"
    for_rank: str = ""
    """An argument that stands for the options that it names."""
    extends: str | None = None
    """The target whose recipe has the fields that this one leaves out."""


@dataclass(frozen=True)
class Internals:
    """A framework's own names, by which its stacks and processes are recognised in a user's job."""

    worker_files: tuple[str, ...] = ()
    fetcher_files: tuple[str, ...] = ()
    """How the paths end of its worker's loop, and of the code that reads a sample."""
    takes_a_batch: tuple[str, ...] = ()
    """The functions in which its iterator waits for a batch."""
    joins_ranks: tuple[tuple[str, str], ...] = ()
    """The files and functions in which its launchers wait for their ranks."""
    collective_files: tuple[str, ...] = ()
    """Parts of the paths of its collectives."""
    rank_variables: tuple[str, ...] = ()
    launcher_variables: tuple[str, ...] = ()
    """The variables that hold a rank's number, and those that only its launcher sets."""
    seeded_generators: tuple[str, ...] = ()
    """The generators that its adapter's `seed_framework` seeds."""


@dataclass(frozen=True)
class BuiltIn:
    name: str
    adapter: str
    """The adapter's class in the declaring module. `built_in_targets` puts the module before it."""
    module: str
    """The framework's top-level module. It must be safe to import once and fork many times."""
    factory: str
    """The loader's class, by the name that its users know."""
    requirement: str = ""
    """What to install to get the framework. The standard library's pools have none."""
    recipe: Recipe | None = None
    """Without one, scripts go through the adapter, and so need loaderguard."""
    preloaded: bool = True
    """False if the import reads variables, which a target's module has to set before it."""
    internals: Internals = Internals()


@functools.lru_cache(maxsize=None)
def built_in_targets() -> dict[str, BuiltIn]:
    found: dict[str, BuiltIn] = {}
    for file in sorted(Path(__file__).parent.glob("*.py")):
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.Assign) and is_declaration(node):
                target = _evaluate(node.value)
                adapter = f"{__package__}.{file.stem}:{target.adapter}"
                found[target.name] = replace(target, adapter=adapter)
    return {name: _with_whole_recipe(found[name], found) for name in sorted(found)}


@functools.lru_cache(maxsize=None)
def internals() -> Internals:
    """The internals of all frameworks together, as a job does not say which it uses."""
    declared = [astuple(target.internals) for target in built_in_targets().values()]
    return Internals(*(sum(names, ()) for names in zip(*declared)))


def frameworks() -> dict[str, str]:
    """The distribution of each framework's top-level module."""
    found = {
        target.module: target.requirement.partition("=")[0]
        for target in built_in_targets().values()
        if target.requirement
    }
    # Other frameworks are built on these two, so a program would import them first.
    return {**{name: found[name] for name in ("numpy", "torch")}, **found}


def is_declaration(node: ast.AST) -> bool:
    return isinstance(node, ast.Assign) and getattr(node.targets[0], "id", None) == DECLARATION


def _evaluate(node: ast.expr) -> Any:
    if not isinstance(node, ast.Call):
        return ast.literal_eval(node)
    make = {"BuiltIn": BuiltIn, "Recipe": Recipe, "Internals": Internals}[
        getattr(node.func, "id", "")
    ]
    return make(**{str(keyword.arg): _evaluate(keyword.value) for keyword in node.keywords})


def _with_whole_recipe(target: BuiltIn, others: dict[str, BuiltIn]) -> BuiltIn:
    if target.recipe is None or target.recipe.extends is None:
        return target
    base = others[target.recipe.extends].recipe or Recipe()
    return replace(target, recipe=replace(base, **non_defaults(target.recipe)))
