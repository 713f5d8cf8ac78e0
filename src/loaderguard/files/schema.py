"""Validates parsed JSON or TOML with msgspec, and words its complaints for the user."""

import dataclasses
import functools
import json
import re
import typing
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import inspect

from ..core.errors import suggestion
from .reading import Invalid

T = TypeVar("T")

Line = Annotated[
    str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z", description="text on one line")
]
Words = Annotated[str, msgspec.Meta(pattern=r"\S", description="text, and not empty")]
Count = Annotated[int, msgspec.Meta(gt=0, le=1 << 40, description="a whole number above 0")]

_COMPLAINT = re.compile(r"(.*?)(?: - at `\$((?:\.[\w-]+|\[\d+\]|\[\.\.\.\])*)`)?", re.DOTALL)
_FIELD = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)
_LABELS = ("bug", "id", "scenario", "step")
"""An element of a list is named by the first of these keys that it has."""
_WORDS: dict[type[inspect.Type], str] = {
    inspect.BoolType: "true or false",
    inspect.StrType: "text",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.ListType: "a list",
    inspect.VarTupleType: "a list",
}


@functools.cache
def struct_for(cls: type, **options: Any) -> type[msgspec.Struct]:
    """The schema of one of our dataclasses: it has the limits, and refuses unknown keys."""
    hints = typing.get_type_hints(cls)
    fields = [
        (field.name, _limited(hints[field.name], field.metadata), field.default)
        for field in dataclasses.fields(cls)
    ]
    return msgspec.defstruct(cls.__name__, fields, forbid_unknown_fields=True, **options)


def _limited(hint: Any, limits: typing.Mapping[str, Any]) -> Any:
    if "choices" in limits:
        return Literal[limits["choices"]]
    if "range" not in limits:
        return Line if hint is str else hint
    low, high = limits["range"]
    noun = "a number" if hint is float else "a whole number"
    meta = msgspec.Meta(ge=low, le=high, description=f"{noun} from {low} to {high}")
    number: Any = Annotated[float if hint is float else int, meta]
    if typing.get_origin(hint) is tuple:
        return tuple[number, ...]
    return number | None if type(None) in typing.get_args(hint) else number


def validated(data: Any, schema: type[T], table: str = "") -> T:
    """Raises Invalid, with the place and the cause. `table` says where in its file `data` is."""
    try:
        return msgspec.convert(data, schema)
    except UnicodeEncodeError:
        raise Invalid(table, "it holds text that is not valid Unicode") from None
    except msgspec.ValidationError as error:
        match = _COMPLAINT.fullmatch(str(error))
        assert match is not None
        place, value, wanted = _follow(match[2] or "", data, inspect.type_info(schema), table)
        raise Invalid(place, _cause(match[1], value, wanted)) from None


def _follow(path: str, value: Any, wanted: Any, place: str) -> tuple[str, Any, Any]:
    """The place that a msgspec path names, in the user's terms, with its value and its type."""
    separator = "." if place else ""
    for key, index in re.findall(r"\.([\w-]+)|\[(\d+|\.\.\.)\]", path):
        if index.isdigit() and isinstance(value, list) and int(index) < len(value):
            value, wanted = value[int(index)], getattr(_bare(wanted), "item_type", None)
            place, separator = f"{place.removesuffix('s')} {int(index) + 1}{_label(value)}", ": "
        elif isinstance(value, dict) and key in value:
            value, wanted = value[key], _fields(wanted, value).get(key)
            place, separator = place + separator + key, "."
        else:
            return place, value, None
    return place, value, wanted


def _label(element: Any) -> str:
    labels = (element.get(key) for key in _LABELS) if isinstance(element, dict) else ()
    return next((f" ({label[:100]})" for label in labels if isinstance(label, str)), "")


def _bare(wanted: Any) -> Any:
    """The type without its description, and without None as a second choice."""
    if isinstance(wanted, inspect.UnionType) and wanted.includes_none:
        return next(member for member in wanted.types if not isinstance(member, inspect.NoneType))
    return wanted


def _fields(wanted: Any, value: dict[str, Any]) -> dict[str, Any]:
    """The keys that an object may have. In a tagged union, its tag decides that."""
    if isinstance(wanted := _bare(wanted), inspect.UnionType):
        members: Any = wanted.types
        tag_field, tags = members[0].tag_field, tuple(member.tag for member in members)
        chosen = next((member for member in members if member.tag == value.get(tag_field)), None)
        return {tag_field: inspect.LiteralType(tags), **_fields(chosen, value)}
    return {field.encode_name: field.type for field in getattr(wanted, "fields", ())}


def _cause(complaint: str, value: Any, wanted: Any) -> str:
    if (field := _FIELD.fullmatch(complaint)) and isinstance(value, dict):
        if field[1] == "missing required":
            return f"the key {field[2]!r} is missing"
        return f"unknown key {field[2][:60]!r}.{suggestion(field[2], _fields(wanted, value))}"
    wanted, shown = _bare(wanted), json.dumps(value, default=str, ensure_ascii=False)[:60]
    if isinstance(wanted, inspect.LiteralType | inspect.EnumType):
        choices = list(map(str, getattr(wanted, "values", None) or getattr(wanted, "cls", ())))
        near = suggestion(value, choices) if isinstance(value, str) else ""
        return f"must be one of {', '.join(choices)}, not {shown}.{near}"
    if complaint.startswith("Expected") and wanted is not None:
        description = (getattr(wanted, "extra_json_schema", None) or {}).get("description")
        return f"must be {description or _WORDS.get(type(wanted), 'keys and values')}, not {shown}"
    return complaint[:1].lower() + complaint[1:]
