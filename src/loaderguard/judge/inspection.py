"""What a run of the `Inspect` step says about a target."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..protocol.samples import FIRST, LAST, id_in
from ..steps.inspection import ANSWER
from .history import History


@dataclass(frozen=True)
class Layout:
    """Where one leaf of each sample is in a batch, as Python's indexing."""

    to_samples: str | None
    """The path from the batch to a sequence of samples, or None if a batch is one sample."""
    to_leaf: str

    def expression(self, leaf: str = "int({})", without: str | None = None) -> str:
        """A list with one such value for each sample in the variable `batch`.

        `without` is the source of a blank sample, which is then left out.
        """
        if without is not None:
            samples = "[batch]" if self.to_samples is None else f"batch{self.to_samples}"
            value = leaf.format(f"sample{self.to_leaf}")
            return f"[{value} for sample in {samples} if repr(sample) != {without!r}]"
        if self.to_samples is None:
            return f"[{leaf.format('batch' + self.to_leaf)}]"
        return f"[{leaf.format('sample' + self.to_leaf)} for sample in batch{self.to_samples}]"

    @classmethod
    def of(cls, leaves: Sequence[tuple[list[str], object]]) -> Self | None:
        """`leaves` say which sample is at each path."""
        first_paths = list({sample: path for path, sample in reversed(leaves)}.values())
        if len(first_paths) < 2:
            return cls(None, "".join(first_paths[0])) if first_paths else None
        one, other = first_paths[:2]
        differing = [
            at for at, pair in enumerate(zip(one, other, strict=False)) if len(set(pair)) > 1
        ]
        if len(one) != len(other) or len(differing) != 1 or not one[differing[0]][1:-1].isdigit():
            return None
        return cls("".join(one[: differing[0]]), "".join(one[differing[0] + 1 :]))


@dataclass(frozen=True)
class Inspection:
    classes: Sequence[str] = ()
    """The frameworks' loaders that the target is or uses, the most derived first."""
    numbers: Layout | None = None
    texts: Layout | None = None
    is_plain_iterator: bool = False
    """Whether a `for` loop over its iterator goes on with the epoch."""
    producer: str | None = None

    @classmethod
    def of(cls, history: History) -> Self:
        """The inspection is empty if the target gave no batch."""
        _, found, rest = history.printed().rpartition(ANSWER)
        try:
            answer = json.loads(rest.partition("\n")[0] if found else "")
        except ValueError:  # The target's own output may have cut into the line.
            return cls()
        leaves = answer["leaves"]
        texts = [(path, id_in(leaf)) for path, leaf in leaves if isinstance(leaf, str)]
        numbers = [(path, leaf) for path, leaf in leaves if not isinstance(leaf, str)]
        return cls(
            answer["classes"],
            Layout.of([(path, number) for path, number in numbers if FIRST <= number <= LAST]),
            Layout.of([text for text in texts if text[1] is not None]),
            answer["is_plain_iterator"],
            answer["producer"],
        )
