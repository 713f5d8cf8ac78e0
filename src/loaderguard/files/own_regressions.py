"""The scenarios of a run: the catalogue's, and those in the user's own modules and saved files."""

import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from ..core.errors import UsageError, suggestion
from ..regression import Regression, catalogue, scenarios_by_id
from ..scenario import Scenario
from ..targets.overrides import Overrides
from . import scenario_file
from .reading import errors_in, read_bytes

_DECLARES_ONE = re.compile(rb"\bRegression\b")


class Own(NamedTuple):
    regression: str
    """A saved scenario has the name of its folder here."""
    scenario: Scenario
    declared: Regression | None = None

    @property
    def id(self) -> str:
        return f"{self.regression}/{self.scenario.name}"


@dataclass(frozen=True)
class Suite:
    paths: Sequence[Path] = ()
    own: dict[str, Own] = field(default_factory=dict)

    @classmethod
    def load(cls, paths: Sequence[Path], overrides: Overrides | None = None) -> Self:
        """Runs the user's modules, but does not import the target that a saved file names."""
        own: dict[str, Own] = {}
        files = {file.resolve(): file for path in paths for file in _files_in(path)}
        taken = {regression.name for regression in catalogue()}
        for file in files.values():
            for loaded in _scenarios_in(file, overrides or Overrides(), is_named=file in paths):
                if loaded.regression in taken or own.setdefault(loaded.id, loaded) != loaded:
                    name = loaded.regression if loaded.regression in taken else loaded.id
                    raise UsageError(f"{file}: the name {name!r} is taken")
        if paths and not own:
            raise UsageError(f"--regressions: no regression or scenario file in {paths[0]}")
        return cls(paths, own)

    @property
    def scenarios(self) -> dict[str, Scenario]:
        return {**scenarios_by_id(), **{name: loaded.scenario for name, loaded in self.own.items()}}

    @property
    def regressions(self) -> list[Regression]:
        declared = {loaded.regression: loaded.declared for loaded in self.own.values()}
        return [*catalogue(), *filter(None, declared.values())]


def _files_in(path: Path) -> list[Path]:
    """In a folder, a file that is plainly something else is passed over, and never run."""
    if not path.is_dir():
        if not path.exists():
            beside = [sibling.name for sibling in path.parent.glob("*")]
            raise UsageError(f"--regressions: there is no {path}.{suggestion(path.name, beside)}")
        return [path]
    files = sorted(file for file in path.rglob("*") if file.is_file())
    return [
        file
        for file in files
        if (file.suffix == ".py" and _declares_one(file))
        or (file.suffix == ".json" and scenario_file.looks_like_one(file))
    ]


def _declares_one(file: Path) -> bool:
    with errors_in(file):
        return bool(_DECLARES_ONE.search(read_bytes(file, largest_mib=16)))


def _scenarios_in(file: Path, overrides: Overrides, *, is_named: bool) -> Iterator[Own]:
    if file.suffix != ".py":
        yield Own(file.resolve().parent.name, scenario_file.load(file).scenario_under(overrides))
        return
    declared = [
        regression for regression in _run(file).values() if isinstance(regression, Regression)
    ]
    declared = [regression for regression in declared if regression not in catalogue()]
    if is_named and not declared:
        raise UsageError(f"{file}: it assigns no Regression to a name")
    yield from (
        Own(regression.name, scenario, regression)
        for regression in declared
        for scenario in regression.scenarios
    )


def _run(file: Path) -> dict[str, object]:
    """As under pytest, a module may import those beside it."""
    name = f"loaderguard_own_{file.stem}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(folder := str(file.resolve().parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"{file}{_line_of(error, file)}: {_explained(error)}") from None
    finally:
        sys.path.remove(folder)
    return vars(module)


def _line_of(error: BaseException, file: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == file.resolve()]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return f", line {line}" if line else ""


def _explained(error: BaseException) -> str:
    said = f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
    if missing := re.search(r"cannot import name '(\w+)' from '([\w.]+)'", said):
        names = [name for name in dir(sys.modules.get(missing[2])) if not name.startswith("_")]
        return f"{missing[0]}.{suggestion(missing[1], names)}"
    if isinstance(error, AttributeError) and error.name and error.obj is not None:
        return f"{said}.{suggestion(error.name, dir(error.obj))}"
    return said
