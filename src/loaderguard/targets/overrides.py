"""What `--option`, `--rename`, `--contract` and `--dataset` say about a target."""

from __future__ import annotations

import ast
import dataclasses
import keyword
import random
import re
from dataclasses import dataclass, replace
from typing import Any, Iterator, Mapping, Sequence

from ..contract import Contract
from ..core.errors import TargetError, suggestion
from ..core.literals import is_literal
from ..core.options import RANK_OPTIONS, SAMPLERS, UNBATCHED, Options, options_that
from ..scenario import Scenario
from ..steps.base import OTHER_METHOD_NAMES as _METHODS

PLAIN_KINDS = ("map", "iterable")
_FORMS = {"option": "NAME=VALUE", "rename": "OURS=THEIRS", "contract": "FIELD=VALUE"}
REPEATABLE = tuple(_FORMS)
_OWN = options_that("on_demand")
_OURS = {field.name: field for field in dataclasses.fields(Options) if field.name not in _OWN}
_Supported = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Overrides:
    """Each is kept as it was typed, so that commands and files can pass it on unchanged."""

    option: tuple[str, ...] = ()
    rename: tuple[str, ...] = ()
    contract: tuple[str, ...] = ()
    dataset: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Overrides:
        """Takes its own keys from `given`. A TargetError says what is wrong with one."""
        lists = {flag: tuple(given.get(flag) or ()) for flag in _FORMS}
        overrides = cls(**lists, dataset=given.get("dataset"))
        if overrides.dataset not in (None, *PLAIN_KINDS):
            near = suggestion(overrides.dataset or "", PLAIN_KINDS)
            raise TargetError(
                f"--dataset must be map or iterable, not {overrides.dataset!r}.{near}"
            )
        overrides.applied_to(Contract())
        for name, values in overrides.options.items():
            is_ours = name in (*options_that("plain"), *RANK_OPTIONS) and name not in _OWN
            for value in values if is_ours else ():
                _check_ours(name, ast.literal_eval(value))
        _check_renames(dict(overrides._pairs("rename")))
        return overrides

    def updated_by(self, other: Overrides) -> Overrides:
        """The other's, and those of ours that it does not name."""
        lists = {}
        for flag in _FORMS:
            named = {name for name, _ in other._pairs(flag)}
            kept = (f"{name}={value}" for name, value in self._pairs(flag) if name not in named)
            lists[flag] = (*kept, *getattr(other, flag))
        return Overrides(**lists, dataset=other.dataset or self.dataset)

    def to_json(self) -> dict[str, Any]:
        """Only what was given."""
        given = {**{flag: list(getattr(self, flag)) for flag in _FORMS}, "dataset": self.dataset}
        return {flag: value for flag, value in given.items() if value}

    def as_flags(self, prefix: str = "--") -> list[tuple[str, str]]:
        flags = [(prefix + flag, value) for flag in _FORMS for value in getattr(self, flag)]
        return [*flags, (f"{prefix}dataset", self.dataset)] if self.dataset else flags

    @property
    def options(self) -> dict[str, list[str]]:
        """The values of each, as Python literals."""
        found: dict[str, dict[str, None]] = {}
        for name, text in self._pairs("option"):
            found.setdefault(name, {}).update(dict.fromkeys(map(_as_literal, _split(text))))
        return {name: list(values) for name, values in found.items()}

    @property
    def renames(self) -> dict[str, str]:
        """Those of parameters."""
        return {ours: theirs for ours, theirs in self._pairs("rename") if ours not in _METHODS}

    @property
    def methods(self) -> dict[str, str]:
        """The target's name for each method that may be renamed."""
        given = dict(self._pairs("rename"))
        return {ours: given.get(ours, ours) for ours in _METHODS}

    @property
    def contract_fields(self) -> set[str]:
        return {name for name, _ in self._pairs("contract")}

    def applied_to(self, contract: Contract) -> Contract:
        names = [field.name for field in dataclasses.fields(Contract)]
        for name, text in self._pairs("contract"):
            if name not in names:
                raise TargetError(
                    f"--contract: there is no field {name!r}.{suggestion(name, names)} "
                    f"The fields are {', '.join(names)}."
                )
            value = {"true": True, "false": False}.get(text.lower())
            try:
                value = ast.literal_eval(_as_literal(text)) if value is None else value
                contract = replace(contract, **{name: value})
            except (TypeError, ValueError) as error:
                raise TargetError(f"--contract: {error}") from None
        return contract

    def pins(self, supported: _Supported) -> dict[str, list[Any]]:
        """The values of those options that are ours. A target's own `buffer_size` is not."""
        ours = {name for names in supported.values() for name in names if name in _OURS}
        named = {name: values for name, values in self.options.items() if name in ours}
        return {name: list(map(ast.literal_eval, values)) for name, values in named.items()}

    def keywords(self, scenario: Scenario, supported: _Supported, build: int = 0) -> dict[str, Any]:
        """All that the scenario's loader of this number is given."""
        ours, pins = supported.get(scenario.dataset.kind, ()), self.pins(supported)
        own = {name: values[0] for name, values in self.options.items() if name not in pins}
        own.update(scenario.own_options)
        # A pinned option is passed even at our default, as the target's may be another.
        pinned = {name: getattr(scenario.options, name) for name in pins if name in ours}
        keywords = {
            **scenario.options.arguments(ours, build),
            **{name: value for name, value in pinned.items() if value != "default"},
            **{name: ast.literal_eval(value) for name, value in own.items()},
        }
        return _with_custom_argument(keywords, scenario)

    def spread(self, scenario: Scenario, regression: str) -> Iterator[Scenario]:
        """Enough copies to try each value of each option once.

        Which values meet differs from scenario to scenario, so a whole run also tries every pair.
        """
        varied = {name: values for name, values in self.options.items() if len(values) > 1}
        if not varied:
            yield scenario
        for turn in range(max(map(len, varied.values()), default=0)):
            chosen: dict[str, str] = {}
            labels: list[str] = []
            for name, values in varied.items():
                chance = random.Random(f"{regression}/{scenario.name}/{name}")
                at = (turn + (chance.randrange(len(values)) if labels else 0)) % len(values)
                chosen[name] = values[at]
                labels.append(f"{name}:{_labels(values)[at]}")
            own_options = {**scenario.own_options, **chosen}
            yield replace(
                scenario, name=f"{scenario.name}[{'+'.join(labels)}]", own_options=own_options
            )

    def _pairs(self, flag: str) -> Iterator[tuple[str, str]]:
        for text in getattr(self, flag):
            name, equals, value = (part.strip() for part in text.partition("="))
            name = name.replace("-", "_")
            if not (equals and value and _is_a_name(name)):
                raise TargetError(f"--{flag} must be {_FORMS[flag]}, not {text[:100]!r}")
            yield name, value


def _with_custom_argument(keywords: dict[str, Any], scenario: Scenario) -> dict[str, Any]:
    """A callback or a generator is no literal, so whoever builds the loader adds it."""
    options = scenario.options
    if options.custom == "in_order":
        return {**keywords, "in_order": False}
    if options.custom == UNBATCHED:
        return {**keywords, "batch_size": None}
    if options.custom == "generator":
        keywords.pop("seed", None)
    if options.custom not in SAMPLERS:
        return keywords
    order: list[Any] = list(reversed(range(scenario.dataset.length)))
    if options.custom == "batch_sampler":
        keywords.pop("batch_size", None)
        size = options.batch_size
        order = [order[start : start + size] for start in range(0, len(order), size)]
    return {**keywords, options.custom: order}


def _is_a_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _split(text: str) -> Iterator[str]:
    """Splits at each comma that is outside brackets and quotes."""
    depth = start = 0
    for match in re.finditer(
        r"""(?<!\w)[rbRB]?(['"])(?:\\.|(?!\1)[^\\])*(?:\1|\\?$)|[][(){},]""", text
    ):
        depth += (match[0] in "[({") - (match[0] in "])}")
        if match[0] == "," and depth <= 0:
            yield text[start : match.start()].strip()
            start = match.end()
    if text[start:].strip():
        yield text[start:].strip()


def _as_literal(text: str) -> str:
    plain = ascii(ast.literal_eval(text)) if is_literal(text) else ""
    return plain if is_literal(plain) else ascii(text)


def _labels(values: Sequence[str]) -> list[str]:
    """A distinct label for each value, of only the characters that pytest's -k accepts."""
    labels = [re.sub(r"[^\w.-]+", "_", value).strip("_")[:30] for value in values]
    return labels if len(set(labels)) == len(labels) else [str(n + 1) for n in range(len(values))]


def _check_ours(name: str, value: Any) -> None:
    if name in RANK_OPTIONS:
        raise TargetError(f"--option: {name} cannot be pinned, as the scenarios set the ranks")
    field = _OURS[name]
    if "choices" in field.metadata:
        choices = field.metadata["choices"]
        fits, wanted = value in choices, f"one of {', '.join(choices)}"
    elif "range" in field.metadata:
        low, high = field.metadata["range"]
        fits = (type(value) is int and low <= value <= high) or value is field.default is None
        wanted = f"a whole number from {low} to {high}"
    else:
        fits, wanted = isinstance(value, bool), "True or False"
    if not fits:
        near = suggestion(str(value), field.metadata.get("choices", ()))
        raise TargetError(f"--option: {name} must be {wanted}, not {value!r}.{near}")


def _check_renames(renames: Mapping[str, str]) -> None:
    known = ["dataset", *options_that("plain"), *RANK_OPTIONS, *_METHODS]
    for ours, theirs in renames.items():
        if ours not in known:
            swapped = f" Did you mean --rename {theirs}={ours}?" if theirs in known else ""
            raise TargetError(
                f"--rename: {ours!r} is no option of ours.{swapped or suggestion(ours, known)} "
                f"Ours are {', '.join(known)}."
            )
        if not _is_a_name(theirs) or list(renames.values()).count(theirs) > 1:
            raise TargetError(
                f"--rename: {theirs[:100]!r} must name a parameter or a method, and only once"
            )
