"""Batches, values and errors in words that are the same in every run and on every machine.

Baselines store these words. To reword any, rename the aspects that use them in `core/aspects.py`.
Scripts carry a copy of these functions, so they use only each other and standard modules.
"""

from __future__ import annotations

import hashlib
import itertools
import re
import traceback
import warnings
from typing import Any, Callable


def shortened(words: str) -> str:
    """Long words are cut, and a digest stands for the rest."""
    words = re.sub(r"[^ -~]", lambda found: ascii(found[0])[1:-1], words)
    digest = hashlib.sha256(words.encode()).hexdigest()[:8]
    return words if len(words) <= 220 else f"{words[:200]}... (#{digest})"


def form_of(value: Any, samples: int | None = None, depth: int = 0) -> str:
    """The types, dtypes and shapes in a batch. `n` stands for its number of samples."""
    name = type(value).__name__
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        dtype = re.sub(r"^[<>|]([US])\d+", r"\1", str(value.dtype))
        sizes = [str(size) for size in value.shape]
        sizes[:1] = ["n"] if sizes[:1] == [str(samples)] else sizes[:1]
        return f"{name}({dtype}, [{', '.join(sizes)}])"
    if depth < 6 and hasattr(value, "keys"):
        keys = sorted(itertools.islice(value.keys(), 12), key=str)
        parts = [f"{key}: {form_of(value[key], samples, depth + 1)}" for key in keys]
        return f"{name}({', '.join(parts)})"
    if depth < 6 and isinstance(value, (list, tuple)):
        forms = {form_of(part, None, depth + 1) for part in value[:12]}
        if len(value) == samples and len(forms) == 1:
            return f"{name}(n * {forms.pop()})"
        return f"{name}({', '.join(form_of(part, samples, depth + 1) for part in value[:12])})"
    return name


def axes_of(value: Any, depth: int = 0) -> int:
    """The most indices that it takes to reach a number in one of a batch's arrays, or 0."""
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return depth + len(value.shape)
    if depth < 6 and hasattr(value, "keys"):
        value = [value[key] for key in itertools.islice(value.keys(), 12)]
    if depth < 6 and isinstance(value, (list, tuple)):
        return max((axes_of(part, depth + 1) for part in value[:12]), default=0)
    return 0


def contents_of(value: Any) -> str:
    """Like `repr`, with every type and dtype, and with no address."""
    name = type(value).__name__
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return f"{name}({value.dtype}, {value.tolist()})"
    if hasattr(value, "keys"):
        parts = ", ".join(f"{key}: {contents_of(value[key])}" for key in value)
        return f"{{{parts}}}" if type(value) is dict else f"{name}({parts})"
    if isinstance(value, (str, bytes, int, float, type(None))):
        return repr(value)
    if isinstance(value, (list, tuple)) or hasattr(value, "index"):
        parts = ", ".join(map(contents_of, value))
        return {"list": f"[{parts}]", "tuple": f"({parts})"}.get(name, f"{name}({parts})")
    return name


def error_in_words(message: str) -> str:
    """An error's type and message, without tracebacks, modules, paths, addresses and pids."""
    words = " ".join(line for line in message.splitlines() if line[:1].strip())
    words = re.sub(r"\b(\w+\.|<locals>\.)+(?=[A-Z_])", "", words)
    return re.sub(r"(?<![\w>])/[^\s'\"]+|0x[0-9a-f]+|(?<=pid)\D{1,5}\d+|\d{4,}", "...", words)


def outcome_of(example: Callable[[], Any]) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return contents_of(example())
        except Exception as error:
            message = "".join(traceback.format_exception_only(type(error), error))
            return f"raises {error_in_words(message)}"
