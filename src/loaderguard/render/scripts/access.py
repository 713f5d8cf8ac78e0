"""How a script gets at the target: what it imports or carries, and the call that builds it."""

import ast
import os
from pathlib import Path

from ... import steps
from ...core.options import CALLBACKS
from ...subject.loading import import_root
from ...targets.built_in import Recipe, built_in_targets, is_declaration
from .copying import copy_of
from .plan import Plan

FACTORY = "__the_users_factory__"
"""A placeholder for the user's function or class, until the script's own names have been chosen."""
_OF_THE_REFERENCE = Recipe(
    "import loaderguard.loader",
    iterable_base="object",
    worker_info="loaderguard.loader.get_worker_info()",
)


class Access:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        target = self._target = plan.target
        recipe = target.built_in.recipe if target.built_in else None
        self._recipe = recipe or Recipe()
        framework = built_in_targets().get(plan.capabilities.framework_for_streams or "")
        dataset = plan.scenario.dataset
        if not recipe and (dataset.kind == "iterable" or dataset.draws) and framework:
            own = framework.recipe or _OF_THE_REFERENCE
            self._recipe = Recipe(
                own.imports, (), own.iterable_base, own.worker_info, draw=own.draw
            )
        lacks_recipe = target.built_in is not None and not recipe
        self.through_adapter = plan.capabilities.own_adapter or lacks_recipe

    def imports(self) -> list[str]:
        """The framework, and any code of ours that stands for its user's."""
        embeds = self._recipe.embeds if self._target.is_built_in else ()
        numpy = ["import numpy"] if "numpy" in self._plan.capabilities.frameworks else []
        if (
            self._plan.scenario.ranks or self._plan.rank_steps
        ) and self._plan.capabilities.has_gloo:
            numpy.append("import torch.distributed")
        elif self._uses_torch and "import torch" not in self._recipe.imports:
            numpy.append("import torch")
        return [*numpy, *self._recipe.imports.splitlines(), *map(_embedded, embeds)]

    @property
    def _uses_torch(self) -> bool:
        scenario = self._plan.scenario
        may = scenario.dataset.native or scenario.has(steps.Compute, steps.Draw)
        return bool(may) and "torch" in self._plan.capabilities.frameworks

    def seeding(self, number: int) -> list[str]:
        """The line that gives the framework its seed, before the build of this number."""
        options = self._plan.scenario.options
        has_its_own = options.custom == "generator"
        if options.seed is None or has_its_own or not self._plan.capabilities.has_global_seed:
            return []
        call = "adapter.seed_framework({})" if self.through_adapter else self._recipe.seed
        return [call.format(options.seed_of(number))]

    def copy(self) -> str | None:
        """The user's own code, if it is small and stands alone."""
        if self._target.is_built_in or self._plan.scenario.has(steps.Delay):
            return None  # A delay names a line of the file.
        place, attribute = self._target.location
        return copy_of(Path(place if self._target.is_file else f"{place}.py"), attribute)

    def import_of_target(self) -> tuple[list[str], str]:
        """The lines that import the user's own code, and its name after them."""
        if self._target.is_built_in:
            return [], ""
        place, attribute = self._target.location
        folder, module = import_root(place) if self._target.is_file else (os.getcwd(), place)
        top = Path(folder, module.partition(".")[0])
        is_there = self._target.is_file or top.is_dir() or top.with_suffix(".py").exists()
        lines = [f"sys.path.append({folder!a})"] if is_there else []
        return [*lines, *_import(module, attribute, "Target")], "Target"

    def adapter(self) -> list[str]:
        if not self.through_adapter:
            return []
        target = self._target
        location = target.built_in.adapter if target.built_in else target.like
        renames = target.overrides.renames
        renaming = [f"adapter.renames = {renames!a}"] if renames else []
        if location is None:
            return [f"adapter = {FACTORY}()", *renaming]
        module, _, name = location.partition(":")
        made = f"adapter = TargetAdapter({'' if target.is_built_in else FACTORY})"
        return [*_import(module, name, "TargetAdapter"), made, *renaming]

    def build(self, number: int | None) -> str:
        """The call that makes the scenario's loader of this number, or that of variable `rank`."""
        scenario, capabilities = self._plan.scenario, self._plan.capabilities
        overrides = self._target.overrides
        keywords = overrides.keywords(scenario, capabilities.supported, number or 0)
        options = {name: ascii(value) for name, value in keywords.items()}
        if scenario.options.custom in CALLBACKS:
            options[scenario.options.custom] = "Numbers().callback"
        if scenario.options.custom == "generator":
            call = "adapter.make_generator({})" if self.through_adapter else self._recipe.generator
            options["generator"] = call.format(scenario.options.seed_of(number or 0))
        if (number is None or self._plan.rank_steps) and "rank" in options:
            options["rank"] = "rank"
        dataset = "dataset" if scenario.dataset.has_set_epoch else "Numbers()"
        if self.through_adapter:
            pairs = ", ".join(f"{name!a}: {value}" for name, value in options.items())
            return f"adapter.build({dataset}, {{{pairs}}})"
        given, share = {name: ascii(value) for name, value in capabilities.required.items()}, []
        given |= options
        if (
            "rank" in options
            and "rank" not in capabilities.parameters
            and (template := self._recipe.for_rank)
        ):
            share = [template.format(**{"shuffle": False, "drop_last": False, **options})]
            given = {name: value for name, value in given.items() if f"{{{name}}}" not in template}
        renames = overrides.renames
        dataset = f"{renames['dataset']}={dataset}" if "dataset" in renames else dataset
        arguments = [dataset, *(f"{renames.get(k, k)}={v}" for k, v in given.items()), *share]
        factory = FACTORY
        if built_in := built_in_targets().get(self._target.name):
            factory = "make_loader" if self._recipe.embeds else built_in.factory
        return f"{factory}({', '.join(arguments)})"

    def base_of(self, kind: str) -> str:
        return self._recipe.iterable_base if kind == "iterable" and not self.through_adapter else ""

    @property
    def worker_number(self) -> str | None:
        """Source for the worker's number, or None if the dataset is not to split itself."""
        if self.through_adapter:
            return "adapter.worker_info()[0]"
        return f"{self._recipe.worker_info}.id" if self._recipe.iterable_base else None

    @property
    def draw(self) -> str:
        return "adapter.draw()" if self.through_adapter else self._recipe.draw

    @property
    def transform(self) -> list[str]:
        """The framework's own transform of `values`. Without one, a script has a stand-in."""
        call = "adapter.transform(values)" if self.through_adapter else self._recipe.transform
        return [f"values = {call}"] if call else []

    def as_tensor(self, values: str) -> str:
        call = "adapter.as_tensor(values)" if self.through_adapter else self._recipe.tensor
        return call.replace("values", values)


def _import(module: str, attribute: str, alias: str) -> list[str]:
    if all(part.isidentifier() for part in [*module.split("."), attribute]):
        return [f"from {module} import {attribute} as {alias}"]
    return [f"{alias} = operator.attrgetter({attribute!a})(importlib.import_module({module!a}))"]


def _embedded(file: str) -> str:
    """A built-in target's file, without what needs the harness, and without its annotations."""
    tree = ast.parse((Path(__file__).parents[2] / "targets" / file).read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
    tree.body = [_unannotated(node) for node in tree.body if not _is_for_the_harness(node)]
    return ast.unparse(tree)


def _unannotated(node: ast.stmt) -> ast.stmt:
    if isinstance(node, ast.AnnAssign) and node.value:
        return ast.copy_location(ast.Assign([node.target], node.value), node)
    return node


def _is_for_the_harness(node: ast.stmt) -> bool:
    if isinstance(node, ast.ImportFrom):
        return bool(node.level) or node.module in ("__future__", "typing")
    is_adapter = isinstance(node, ast.ClassDef) and node.name.endswith("Adapter")
    return is_adapter or is_declaration(node) or isinstance(node, ast.Expr)
