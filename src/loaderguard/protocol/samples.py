"""How a sample carries its id, and how many samples of an endless stream are taken."""

from __future__ import annotations

import re

# Every element of the array is FIRST + id. Such numbers are rare in a batch, and exact in float32.
FIRST = 7_000_000
LAST = FIRST + 999_999
_TEXT = re.compile(r"sample (\d+);")
MOST_MORE = 2000
"""So many samples are taken beyond two passes, while one that is due has still not come."""


def id_in(text: str) -> int | None:
    match = _TEXT.match(text)
    return int(match.group(1)) if match else None
