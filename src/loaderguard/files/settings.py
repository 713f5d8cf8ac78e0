"""Options from `[tool.loaderguard]` in the nearest pyproject.toml."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ..core.errors import TargetError
from ..core.severity import Severity
from ..targets import Target
from ..targets.overrides import REPEATABLE, Overrides
from .reading import Invalid, errors_in, parse_toml, read_bytes, read_text
from .schema import Count, Line, validated

_Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e9, description="a number above 0")]
_Time = Annotated[float, msgspec.Meta(ge=0, le=1e9, description="a number from 0 up")]
_Pairs = Line | list[Line] | dict[str, Any]
_PATHS = ("baseline", "json", "junit", "markdown", "html")


class _Settings(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    target: Line | None = None
    like: Line | None = None
    python: Line | None = None
    k: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]*\Z", description="text")] | None = None
    baseline: Line | None = None
    json: Line | None = None
    junit: Line | None = None
    markdown: Line | None = None
    html: Line | None = None
    regressions: list[Line] | None = None
    option: _Pairs | None = None
    rename: _Pairs | None = None
    contract: _Pairs | None = None
    dataset: Literal["map", "iterable"] | None = None
    jobs: Count | None = None
    memory_cap: Count | None = None
    seconds: _Seconds | None = None
    fail_on: Severity | None = None
    shrink_seconds: _Time | None = None
    strict_baseline: bool | None = None
    fresh: bool | None = None
    wall_clock: bool | None = None


def nearest_settings() -> dict[str, Any]:
    """What the table sets, by the name of the command line's argument."""
    here = Path.cwd()
    files = (folder / "pyproject.toml" for folder in (here, *here.parents))
    file = next((path for path in files if path.is_file()), None)
    if file is None or not os.access(file, os.R_OK):
        return {}
    with errors_in(file):
        if not _mentions_us(file):  # Such a file may be broken without concerning us.
            return {}
        tools = parse_toml(read_text(file, largest_mib=16)).get("tool")
        table = tools.get("loaderguard", {}) if isinstance(tools, dict) else {}
        settings = msgspec.structs.asdict(validated(table, _Settings, "tool.loaderguard"))
        settings |= {flag: _as_typed(flag, settings[flag]) for flag in REPEATABLE if settings[flag]}
        try:
            Overrides.of(settings)
        except TargetError as error:
            raise Invalid("", f"tool.loaderguard.{str(error).removeprefix('--')}") from None
    return {k: _from_here(k, v, file.parent) for k, v in settings.items() if v is not None}


def _as_typed(flag: str, given: str | list[str] | dict[str, Any]) -> list[str]:
    """What the flags would be. In a table, a list has the several values of one option."""
    if not isinstance(given, dict):
        return [given] if isinstance(given, str) else given
    spelled = repr if flag == "option" else str
    values = {
        name: setting if isinstance(setting, list) else [setting] for name, setting in given.items()
    }
    return [f"{name}={','.join(map(spelled, choices))}" for name, choices in values.items()]


def _mentions_us(file: Path) -> bool:
    return b"loaderguard" in read_bytes(file, largest_mib=16).replace(b"\0", b"")


def _from_here(key: str, value: Any, folder: Path) -> Any:
    """Paths in the file are relative to the file."""
    if key == "regressions":
        return [_from_here("baseline", path, folder) for path in value]
    is_path = key in _PATHS or (key == "python" and os.sep in value)
    if is_path or (key == "target" and Target(value).is_file):
        value = os.path.expanduser(value)
        value = value if os.path.isabs(value) else os.path.relpath(folder / value)
        value = os.path.abspath(value) if key == "python" else value
    return Path(value) if key in _PATHS else value
