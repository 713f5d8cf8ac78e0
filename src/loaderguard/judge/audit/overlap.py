"""Whether several readers were given the same samples, beyond what equal rows would explain."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from .job import Epoch
from .samples import Samples, agreement, common_fields

_LEAST_DISTINCT = 8
_HEAD = 32
_FAR_MORE = 5
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Overlap:
    repeats: int = 0
    """The samples that another reader had too, not counting the first reader of each."""
    total: int = 0
    level: int = 0
    is_in_step: bool = False
    """Whether two readers begin with the very same samples, in the same order."""

    @property
    def share(self) -> float:
        return self.repeats / max(1, self.total)


def overlap_by_content(parts: Sequence[Samples], *, is_augmented: bool) -> Overlap:
    """Under augmentation, one field may be all that is left to know a sample by."""
    parts = evenly([part for part in parts if part])
    names = common_fields(parts)
    telling = [name for name in names if all(name in part.telling_fields for part in parts)]
    if len(parts) < 2 or not telling:
        return Overlap()
    level = parts[0].level
    found = [overlap_of([part.identities(names) for part in parts], level)]
    for name in telling if is_augmented and len(names) > 1 else ():
        by_field = overlap_of([part.fields[name] for part in parts], level, is_whole_sample=False)
        # Labels and lengths coincide now and then, and names and ids do not.
        if by_field.share >= 0.2:
            found.append(by_field)
    return max(found, key=lambda overlap: overlap.repeats)


def overlap_of(
    parts: Sequence[Sequence[Hashable]], level: int = 0, *, is_whole_sample: bool = True
) -> Overlap:
    counts = [Counter(part) for part in parts]
    everywhere: Counter[Hashable] = Counter()
    for part in parts:
        everywhere.update(part)
    total = everywhere.total()
    within = sum(_pairs(n) for count in counts for n in count.values())
    across = sum(map(_pairs, everywhere.values())) - within
    chances_within = sum(_pairs(len(part)) for part in parts)
    chances_across = _pairs(total) - chances_within
    heads = [tuple(part[:_HEAD]) for part in parts if len({*part[:_HEAD]}) >= _LEAST_DISTINCT]
    is_in_step = len(set(heads)) < len(heads) and (is_whole_sample or not within)
    # Equal rows, and sampling with replacement, repeat within a reader as often as across two.
    is_chance = across * chances_within <= _FAR_MORE * within * chances_across
    if not is_in_step and (
        is_chance or (not is_whole_sample and len(everywhere) < 4 * _LEAST_DISTINCT)
    ):
        return Overlap(0, total, level)
    return Overlap(sum(map(len, counts)) - len(everywhere), total, level, is_in_step)


def evenly(parts: Sequence[Samples]) -> list[Samples]:
    level = max((part.level for part in parts), default=0)
    return [part.thinned(level) for part in parts]


def _pairs(count: int) -> int:
    return count * (count - 1) // 2


def is_the_same_data(one: Epoch, other: Epoch, *, transforms_may_differ: bool = False) -> bool:
    """Whether an index means the same sample in two epochs, of any loaders or ranks."""
    a, b = one.setup, other.setup
    if a.is_stream or b.is_stream or (a.dataset, a.base_length) != (b.dataset, b.base_length):
        return False
    holds_the_same = one.start.contents == other.start.contents != 0
    is_set_alike = one.start.settings == other.start.settings
    common, agreeing = agreement(one.samples, other.samples)
    if not common or not agreeing:
        return holds_the_same or is_set_alike
    if min(agreeing.values()) >= _NEARLY_ALL:
        return holds_the_same or is_set_alike or _tells_samples_apart(one.samples, agreeing)
    if not (transforms_may_differ or one.draws or other.draws):
        return False
    agreed = [name for name, share in agreeing.items() if share >= _NEARLY_ALL]
    if holds_the_same or is_set_alike:
        return bool(agreed) or len(agreeing) == 1 or holds_the_same
    return _tells_samples_apart(one.samples, agreed)


def _tells_samples_apart(samples: Samples, names: Iterable[str]) -> bool:
    least = max(_LEAST_DISTINCT, 0.9 * len(samples.place_of))
    return any(n in samples.telling_fields and len({*samples.fields[n]}) >= least for n in names)
