"""The entry of each rule, for the terminal and for the manual."""

import functools
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

from ..findings import Rule


class Entry(NamedTuple):
    means: str
    example: str
    fix: str


@functools.cache
def entries() -> dict[Rule, Entry]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {rule: Entry(**table[rule]) for rule in Rule}


def explained(rule: Rule) -> str:
    facts = (
        textwrap.fill(text, 100, initial_indent=f"  {label:<9}", subsequent_indent=" " * 11)
        for label, text in entries()[rule]._asdict().items()
    )
    return "\n".join([f"{rule} ({rule.kind})", *facts])
