"""Scenario files: one scenario and the target that it was found on, as JSON."""

import contextlib
import functools
import operator
import os
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..core.errors import TargetError
from ..core.options import options_that
from ..scenario import Dataset, Options, Scenario
from ..steps import STEP_TYPES
from ..targets import MEMORY_CAP_MIB, Target, resolve
from ..targets.overrides import Overrides
from .reading import Invalid, errors_in, read_json, require_format
from .schema import Count, Line, struct_for, validated

FORMAT = 1
_LARGEST_MIB = 1

if TYPE_CHECKING:
    _Options = Options
    _Dataset = Dataset
    _Step = Any
else:
    _Options, _Dataset = struct_for(Options), struct_for(Dataset)
    _Step = functools.reduce(
        operator.or_,
        (
            struct_for(step_type, tag_field="step", tag=name)
            for name, step_type in STEP_TYPES.items()
            if not step_type.is_internal
        ),
    )


class StoredScenario(msgspec.Struct, kw_only=True):
    """A scenario as a scenario file and a report hold it."""

    name: Line = ""
    options: _Options = msgspec.field(default_factory=_Options)
    dataset: _Dataset = msgspec.field(default_factory=_Dataset)
    leak_check: bool = False
    needs_background: bool = False
    own_options: dict[str, Line] = {}
    separate_ranks: bool = False
    steps: list[_Step]

    def scenario(self) -> Scenario:
        return Scenario.from_json(msgspec.to_builtins(self))


class _ScenarioFile(StoredScenario, kw_only=True, forbid_unknown_fields=True):
    format: int
    loaderguard: Line = "scenario"
    target: Line
    like: Line | None = None
    python: Line | None = None
    memory_cap: Count | None = None
    option: list[Line] = []
    rename: list[Line] = []
    contract: list[Line] = []
    dataset_kind: Line | None = None
    """The value of `--dataset`, whose own name is the key of the scenario's dataset."""
    found_in: Line = "."
    """The working folder of the campaign, from the folder of the file."""
    note: str = ""


@dataclass(frozen=True)
class Saved:
    path: Path
    stored: _ScenarioFile
    scenario: Scenario

    @property
    def overrides(self) -> Overrides:
        return Overrides.of(
            {**msgspec.structs.asdict(self.stored), "dataset": self.stored.dataset_kind}
        )

    def target(
        self,
        name: str | None = None,
        like: str | None = None,
        python: str | None = None,
        memory_cap: int | None = None,
        overrides: Overrides | None = None,
    ) -> Target:
        """The file's own, unless the caller names another."""
        if name is None:
            name, like = self.stored.target, like or self.stored.like
            own = Target(name)
            elsewhere = self.path.parent / self.stored.found_in / own.location[0]
            if own.is_file and not os.path.isfile(own.location[0]) and os.path.isfile(elsewhere):
                name = f"{os.path.realpath(elsewhere)}:{own.location[1]}"
        python, memory_cap = python or self.stored.python, memory_cap or self.stored.memory_cap
        return resolve(
            name, like, python, memory_cap, self.overrides.updated_by(overrides or Overrides())
        )

    def scenario_under(self, overrides: Overrides) -> Scenario:
        """An option that the caller names replaces the file's value. The file has the others."""
        own = {
            name: values[0] for name, values in self.overrides.options.items() if len(values) == 1
        }
        ours = set(options_that("plain")) - set(options_that("on_demand"))
        own = {name: value for name, value in own.items() if name not in ours} | dict(
            self.scenario.own_options
        )
        kept = {name: value for name, value in own.items() if name not in overrides.options}
        return replace(self.scenario, own_options=kept)


def to_json(scenario: Scenario, target: Target, folder: Path, note: str) -> dict[str, Any]:
    return {
        "loaderguard": "scenario",
        "format": FORMAT,
        "target": target.name,
        "like": target.like,
        "python": None if target.python == sys.executable else target.python,
        **({} if target.memory_cap == MEMORY_CAP_MIB else {"memory_cap": target.memory_cap}),
        **{
            "dataset_kind" if flag == "dataset" else flag: value
            for flag, value in target.overrides.to_json().items()
        },
        "found_in": os.path.relpath(os.getcwd(), folder.resolve()),
        "note": note,
        **scenario.to_json(),
    }


def looks_like_one(path: Path) -> bool:
    """A damaged file counts too if it has the marker, so that it is refused and not passed over."""
    try:
        data = read_json(path, _LARGEST_MIB)
    except Invalid:
        with contextlib.suppress(OSError), path.open("rb") as file:
            start = file.read(_LARGEST_MIB << 20).replace(b"\0", b"")
            return b'"loaderguard":"scenario"' in b"".join(start.split())
        return False
    return isinstance(data, dict) and (
        data.get("loaderguard") == "scenario" or data.keys() >= {"format", "target", "steps"}
    )


def load(path: Path) -> Saved:
    with errors_in(path):
        data = read_json(path, _LARGEST_MIB)
        if not isinstance(data, dict) or "results" in data:
            raise Invalid("", "not a scenario file")
        require_format(data, FORMAT)
        stored = validated(data, _ScenarioFile)
        scenario = replace(stored.scenario(), name=path.stem)
        if problem := scenario.contradiction():
            raise Invalid("", problem)
        saved = Saved(path, stored, scenario)
        try:
            _ = saved.overrides
        except TargetError as error:
            raise Invalid("", str(error).removeprefix("--")) from None
        return saved
