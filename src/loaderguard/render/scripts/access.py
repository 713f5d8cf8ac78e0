"""How a script gets at the target: what it imports or carries, and the call that builds it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from ...judge.capabilities import Capabilities
from ...scenario import Scenario
from ...subject.loading import import_root
from ...targets import Target
from ...targets.built_in import Recipe, built_in_targets, is_declaration


class Access:
    def __init__(self, target: Target, capabilities: Capabilities) -> None:
        self._target = target
        self._capabilities = capabilities
        recipe = target.built_in.recipe if target.built_in else None
        self.recipe = recipe or Recipe()
        self.through_adapter = capabilities.own_adapter or (
            target.built_in is not None and not recipe
        )

    def imports(self) -> Iterator[str]:
        target = self._target
        if self.recipe.imports:
            yield self.recipe.imports
        if target.is_built_in:
            yield from (embedded(f"targets/{file}") for file in self.recipe.embeds)
        else:
            place, attribute = target.location
            folder, module = import_root(place) if target.is_file else (os.getcwd(), place)
            yield f"sys.path[:0] = {[folder, os.path.relpath(folder)]!r}  # here, or elsewhere"
            yield from _import(module, attribute, "Target")
        if self.through_adapter:
            adapter = target.built_in.adapter if target.built_in else target.like
            if adapter is None:
                yield "adapter = Target()"
            else:
                module, _, name = adapter.partition(":")
                yield from _import(module, name, "Adapter")
                yield f"adapter = Adapter({'' if target.is_built_in else 'Target'})"

    def build(self, scenario: Scenario, number: int) -> str:
        options = scenario.options.arguments(self._capabilities.options_for(scenario), number)
        dataset = "dataset" if scenario.dataset.epoch_aware else "Samples()"
        if self.through_adapter:
            return f"adapter.build({dataset}, {options!r})"
        given, share = {**self._capabilities.required, **options}, []
        if "rank" in options and (template := self.recipe.for_rank):
            share = [template.format(**{"shuffle": False, "drop_last": False, **options})]
            given = {name: value for name, value in given.items() if f"{{{name}}}" not in template}
        arguments = [dataset, *(f"{name}={value!r}" for name, value in given.items()), *share]
        factory = "Target"
        if built_in := built_in_targets().get(self._target.name):
            factory = "make_loader" if self.recipe.embeds else built_in.factory
        return f"{factory}({', '.join(arguments)})"


def _import(module: str, attribute: str, alias: str) -> Iterator[str]:
    if all(part.isidentifier() for part in [*module.split("."), attribute]):
        yield f"from {module} import {attribute} as {alias}"
    else:
        yield f"module = importlib.import_module({module!r})"
        yield f"{alias} = operator.attrgetter({attribute!r})(module)"


def embedded(file: str) -> str:
    """One of our own files, without what needs the harness."""
    source = (Path(__file__).parents[2] / file).read_text(encoding="utf-8")
    lines = source.splitlines()
    for node in reversed(ast.parse(source).body):
        is_ours = isinstance(node, ast.ImportFrom) and (node.level or node.module == "__future__")
        is_adapter = isinstance(node, ast.ClassDef) and node.name.endswith("Adapter")
        if is_ours or is_adapter or is_declaration(node) or isinstance(node, ast.Expr):
            del lines[node.lineno - 1 : node.end_lineno]
    return "\n".join(lines).strip() + "\n\n"
