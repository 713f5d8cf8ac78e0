"""Wording that the judge and the reports share."""

from __future__ import annotations


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("tch") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"
