"""What has to be known about a TOML file's text, apart from its data."""

import itertools
import re
from collections.abc import Collection, Iterator

# A string that is never closed matches too. Otherwise each quote in it would be tried as a start.
_STRING_OR_COMMENT = re.compile(
    r"""
    "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]*+
    """,
    re.DOTALL | re.VERBOSE,
)
_LONGEST_STRING = 100_000
_MOST_DOTS = 64
_LONGEST_WORD = 200


def _bare(text: str) -> str:
    """The text with each string and comment cut down to its first character on each line."""
    return _STRING_OR_COMMENT.sub(lambda found: found[0][0] + '\n"' * found[0].count("\n"), text)


def first_excess(text: str) -> tuple[int, str] | None:
    """A line that would take tomllib too long, and what is wrong with it."""
    for found in _STRING_OR_COMMENT.finditer(text):
        if len(found[0]) > _LONGEST_STRING and found[0][0] != "#" and not _is_closed(found[0]):
            return text.count("\n", 0, found.start()) + 1, "not valid TOML: a string is not closed"
    for number, line in enumerate(_bare(text).split("\n"), 1):
        if len(line) <= _MOST_DOTS:
            continue
        for part in re.split("[,=]", line):
            if part.count(".") > _MOST_DOTS:
                return number, f"a key has more than {_MOST_DOTS} parts"
            if max(map(len, part.split()), default=0) > _LONGEST_WORD:
                return number, f"a number or a key has more than {_LONGEST_WORD} characters"
    return None


def _is_closed(string: str) -> bool:
    """A closed string ends at its quote, while an open one would take in any text that followed."""
    found = _STRING_OR_COMMENT.match(f"{string} ")
    return found is not None and found.end() == len(string)


def without_tables(text: str, positions: Collection[int]) -> str:
    """Take out these `[[tables]]`, counted from 0, with the comments that belong to them."""
    removed = {
        at for position, lines in enumerate(_tables(text)) if position in positions for at in lines
    }
    kept = (line for at, line in enumerate(text.split("\n")) if at not in removed)
    return "\n".join(kept).rstrip("\n") + "\n"


def without_table(text: str, name: str) -> str:
    """Take out this `[table]`, if it is there. The comments above and below it stay."""
    lines, bare = text.split("\n"), [line.strip() for line in _bare(text).split("\n")]
    headers = [at for at, line in enumerate(bare) if re.match(r"\[+ *[\w-]+ *\]", line)]
    for start, limit in itertools.pairwise([*headers, len(bare)]):
        if re.match(rf"\[ *{name} *\]", bare[start]):
            end = max(at for at in range(start, limit) if bare[at] not in ("", "#")) + 1
            start -= bool(start and not bare[start - 1])
            return "\n".join([*lines[:start], *lines[end:]])
    return text


def comments_of_tables(text: str) -> list[list[str]]:
    lines = text.split("\n")
    tables = ("\n".join(lines[table.start : table.stop]) for table in _tables(text))
    return [
        [token for token in _STRING_OR_COMMENT.findall(table) if token[0] == "#"]
        for table in tables
    ]


def _tables(text: str) -> Iterator[range]:
    """The lines of each `[[table]]`, its comments and the blank lines after it included.

    A comment belongs to the header right below it, or else to the key right above it. tomlkit
    would give each one to the table before.
    """
    bare = [line.strip() for line in _bare(text).split("\n")]
    starts = [at for at, line in enumerate(bare) if line.startswith("[[")]
    for position, start in enumerate(starts):
        while start and bare[start - 1] == "#":
            start = starts[position] = start - 1
    for start, limit in itertools.pairwise([*starts, len(bare)]):
        end = max(at for at in range(start, limit) if bare[at] not in ("", "#")) + 1
        for filler in ("#", ""):
            while end < limit and bare[end] == filler:
                end += 1
        yield range(start, end)
