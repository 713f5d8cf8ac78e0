"""What a search tells its campaign, which may be on another host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, assert_never

from ..core.fields import as_json
from .failures import Failure


@dataclass(frozen=True)
class SearchProgress:
    """What has been run since the last such message."""

    counts: dict[str, int]
    covered: dict[str, list[str]]
    preempted: dict[str, int]
    listed: dict[str, int]
    """The cases of the sweep of preemptions that were run, and that became known, by stage."""


@dataclass(frozen=True)
class Found:
    """A new failure, or a better form of one that was sent before."""

    failure: Failure


@dataclass(frozen=True)
class Broke:
    """The harness has met an error of its own."""

    cause: str


Message = SearchProgress | Found | Broke
Send = Callable[[Message], None]


def encode(message: Message) -> dict[str, Any]:
    match message:
        case SearchProgress():
            return {"progress": as_json(message)}
        case Found():
            return {"found": as_json(message.failure.to_json())}
        case Broke():
            return {"broke": as_json(message)}
        case _:
            assert_never(message)


def decode(data: dict[str, Any]) -> Message:
    if "found" in data:
        return Found(Failure.from_json(data["found"]))
    if "broke" in data:
        return Broke(**data["broke"])
    return SearchProgress(**data["progress"])
