"""A target's own options are carried as Python literals, which JSON could not tell apart."""

from __future__ import annotations

import ast
import warnings


def is_literal(text: str) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Text such as `1if` is warned about as it is parsed.
        try:
            ast.literal_eval(text)
        except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            return False
    return True
