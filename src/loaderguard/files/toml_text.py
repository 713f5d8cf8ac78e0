"""What has to be known about a TOML file's text, apart from its data."""

import re
from collections.abc import Collection

_STRING_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\'|#[^\n]*', re.DOTALL
)
_MOST_DOTS = 64
_LONGEST_WORD = 200


def _bare(text: str) -> str:
    """The text with each string and comment cut down to its first character on each line."""
    return _STRING_OR_COMMENT.sub(lambda found: found[0][0] + '\n"' * found[0].count("\n"), text)


def first_excess(text: str) -> tuple[int, str] | None:
    """A line that would take tomllib quadratic time, and what is wrong with it."""
    for number, line in enumerate(_bare(text).split("\n"), 1):
        if len(line) <= _MOST_DOTS:
            continue
        for part in re.split("[,=]", line):
            if part.count(".") > _MOST_DOTS:
                return number, f"a key has more than {_MOST_DOTS} parts"
            if max(map(len, part.split()), default=0) > _LONGEST_WORD:
                return number, f"a number or a key has more than {_LONGEST_WORD} characters"
    return None


def without_tables(text: str, positions: Collection[int]) -> str:
    """Take out these `[[tables]]`, counted from 0, with the comments that belong to them.

    A comment belongs to the header right below it, or else to the key right above it. tomlkit
    would give each one to the table before.
    """
    lines, bare = text.split("\n"), [line.strip() for line in _bare(text).split("\n")]
    starts = [at for at, line in enumerate(bare) if line.startswith("[[")]
    for position, start in enumerate(starts):
        while start and bare[start - 1] == "#":
            start = starts[position] = start - 1
    removed: set[int] = set()
    for position in positions:
        start, limit = starts[position], [*starts, len(lines)][position + 1]
        end = max(at for at in range(start, limit) if bare[at] not in ("", "#")) + 1
        for filler in ("#", ""):
            while end < limit and bare[end] == filler:
                end += 1
        removed.update(range(start, end))
    return "\n".join(line for at, line in enumerate(lines) if at not in removed).rstrip("\n") + "\n"
