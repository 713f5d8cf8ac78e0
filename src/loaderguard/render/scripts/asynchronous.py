"""Rewrites a script's steps for a loader that has `__aiter__`."""

import re
from collections.abc import Sequence

from .plan import Plan, block

_ITERATOR = r"(?:map\(next, itertools\.repeat\()?(iterator|second)(?:\)\))?"
_REWRITES = {
    r"= iter\((.*)\)$": r"= \1.__aiter__()",
    rf"for batch in itertools\.islice\({_ITERATOR}, (\d+)\):": r"async for batch in take(\1, \2):",
    rf"for batch in {_ITERATOR}:": r"async for batch in take(\1):",
    r"next\((iterator|second), None\)": r"[batch async for batch in take(\1, 1)]",
    r"\btime\.sleep\(": "await asyncio.sleep(",
}


def as_a_coroutine(plan: Plan, main: Sequence[str]) -> list[str]:
    """The steps as the coroutine `main`."""
    text = "\n".join(main)
    for plain, asynchronous in _REWRITES.items():
        text = re.sub(plain, asynchronous, text, flags=re.MULTILINE)
    if "aclose" in plan.capabilities.methods or "close" not in plan.capabilities.methods:
        text = re.sub(r"\b(loader|other|iterator|second)\.close\(\)", r"await \1.aclose()", text)
    return block("async def main():", *text.split("\n"))
