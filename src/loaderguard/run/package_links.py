"""Links our package, and none of our site-packages, to where any Python can import it."""

import functools
import importlib.util
import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ADAPTERS = [path for path in _PACKAGE.glob("targets/*.py") if not path.match("stdlib_*")]
HARNESS_CODE = tuple(
    str(_PACKAGE / part)
    for part in (
        "agent",
        "subject",
        "protocol",
        "linux",
        "steps",
        "datasets",
        *(f"targets/{path.name}" for path in _ADAPTERS),
        "adapter.py",
    )
)
"""Our own code that shows in a subject's stacks. The loaders that we ship are not part of it."""
_LINKED = re.compile(r".*/loaderguard-\w+/path/loaderguard/([^/]+)(.*)")


@functools.cache
def _entries() -> dict[str, Path]:
    entries = {entry.name: entry for entry in _PACKAGE.iterdir()}
    for name in ("loader", "regressions"):  # An editable install has them elsewhere.
        spec = importlib.util.find_spec(f"loaderguard.{name}")
        if spec is not None and spec.origin is not None:
            entries[name] = Path(spec.origin).parent
    return entries


def expose(folder: Path) -> Path:
    package = folder / "path" / "loaderguard"
    package.mkdir(parents=True)
    for name, entry in _entries().items():
        (package / name).symlink_to(entry)
    return package


def real_path(file: str) -> str:
    """Our links are followed by their text, because their fork server may have removed them."""
    match = _LINKED.fullmatch(file)
    if match and match[1] in _entries():
        file = f"{_entries()[match[1]]}{match[2]}"
    return os.path.realpath(file)
