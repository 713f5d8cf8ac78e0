"""Examples: short calls to a framework's samplers, collation and arguments.

No law says what an example should give, but a baseline records what it gave. Each framework's
module has source text only. An example's name is a digest of all the source that it runs, so an
example that is edited is a new one.
"""

from __future__ import annotations

import functools
import hashlib
import re
from dataclasses import dataclass

from . import paddlepaddle, pytorch, shared

_FRAMEWORKS = {"torch": pytorch, "paddle": paddlepaddle}
FRAMEWORKS_WITH_EXAMPLES = tuple(_FRAMEWORKS)
_ALWAYS_PASSED = ("batch_size", "shuffle", "drop_last", "persistent_workers")
"""No scenario shows a new default for these. That of `num_workers` may depend on the machine."""


@dataclass(frozen=True)
class Example:
    needs: str
    """A framework, or a parameter that the target's own signature must give a default."""
    setup: str
    """The imports, the seeds, and the definitions that the expression needs."""
    expression: str
    """It may call `DataLoader`, which is the target's class or function."""

    @property
    def name(self) -> str:
        digest = hashlib.sha256(f"{self.setup}\n{self.expression}".encode()).hexdigest()
        return f"{self.needs}-{digest[:8]}"


@functools.lru_cache(maxsize=None)
def examples() -> dict[str, Example]:
    default = "inspect.signature(DataLoader).parameters[{!r}].default"
    found = [Example(name, "import inspect", default.format(name)) for name in _ALWAYS_PASSED]
    for framework, module in _FRAMEWORKS.items():
        definitions = f"{shared.DEFINITIONS}\n{module.DEFINITIONS}".strip().split("\n\n")
        by_name = {re.split(r"\W", text)[1]: text for text in definitions}
        for expression in module.EXPRESSIONS:
            setup = "\n".join([module.SETUP, *_needed_by(expression, by_name)])
            found.append(Example(framework, setup, expression))
    return {example.name: example for example in found}


def _needed_by(expression: str, definitions: dict[str, str]) -> list[str]:
    """A definition uses only those above it."""
    words, needed = set(re.findall(r"\w+", expression)), []
    for name in reversed(list(definitions)):
        if name in words:
            needed.append(definitions[name])
            words.update(re.findall(r"\w+", definitions[name]))
    return needed[::-1]
