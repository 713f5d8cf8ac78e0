"""The one check of a script, as lines that go around and between its steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class CheckLines:
    last_step: int
    """The script ends after this step."""
    before: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """Lines to put before the step of each number."""
    each_batch: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """What a step does with each `batch` that it takes."""
    after: Sequence[str] = ()
    """Lines that follow the last step."""
    wrapped_from: int | None = None
    """The steps from this one to the last are given to `wrap`, and no error of theirs is hidden."""
    wrap: Callable[[list[str]], list[str]] = list
    reads_to_the_end: bool = False
    """Whether the last step takes the rest of the epoch, however many batches it names."""
    body: Sequence[str] | None = None
    """Lines to have in place of all the steps."""
    around: str | None = None
    """A context manager that takes the errors of each step."""
