"""Features: the kinds of dataset, options and methods that a target has, or has lost."""

from collections.abc import Iterable, Sequence

from ..datasets import dataset_kinds
from ..steps import called_methods

NO_WORKERS = "num_workers=0"
ONE_SHOT = "one-shot"
"""This marks a lack: a loader that is found to be one-shot has no second epoch."""
SECOND_EPOCH = "a second epoch"
_GO_WITH_ANOTHER = ("rank", "load_state_dict")


def features_of(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name not in _GO_WITH_ANOTHER]


def in_words(feature: str) -> str:
    if feature in dataset_kinds():
        return dataset_kinds()[feature].description
    return f"{feature}()" if feature in called_methods() else feature


def remarks_on(
    like: str | None, lost: Sequence[str], missing: Sequence[str], hints: Sequence[str]
) -> list[str]:
    """`missing` are the features that the baseline asks for and the target lacks."""
    remarks = {
        f"It has lost what {like} has: ": ", ".join(map(in_words, lost)),
        "BREAK: the baseline asks for what it lacks: ": ", ".join(map(in_words, missing)),
        "These flags may fit it. If they do, add: ": " ".join(hints),
    }
    return [start + rest for start, rest in remarks.items() if rest]
