"""Between loaders: was the model trained on the samples that it is evaluated on?"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...findings import Rule
from .contents import LABEL_BYTES
from .job import Epoch, Loader, Role, Round
from .outcomes import Outcome, about, bug_if, fault
from .overlap import is_the_same_data
from .samples import Samples, agreement, repeats_in

_ALL_BUT_A_FEW = 0.95
_EQUAL_ROWS = 0.05
"""Real datasets have about so many rows that are in both their parts."""
_LEAST_MATCHES = 4
_ESTIMATE_MARGIN = 0.3
"""Matches by content in a sampled epoch are a rough estimate."""


@dataclass(frozen=True)
class Leak:
    scored: int
    matches: int
    level: int
    is_partial: bool
    """Whether each loader has samples that the other lacks. Otherwise one contains the other."""
    training: Sequence[Epoch]

    @property
    def is_all(self) -> bool:
        """Whether it is the training set that is scored."""
        return self.matches >= _ALL_BUT_A_FEW * self.scored


def leak_into(round_: Round, loader: Loader) -> Leak | None:
    rank, epoch = round_[0]
    scored = Samples.joined([epoch.samples for _, epoch in round_])
    # Only the latest stage counts, as cross-validation has trained on this fold before.
    names = rank.stage_before(Role.TRAINING, epoch.start.model, epoch.start.time)
    for other in loader.job.loaders:
        epochs = [
            own
            for share in other.shares
            for own in [e for e in share.training if e.start.updates <= epoch.start.updates][:3]
            if own.start.loader in names and own.progress.model == epoch.start.model
        ]
        if epochs and scored and (leak := _leak_from(epochs, epoch, scored)):
            # Self-training has scored a pool before it trains on a part of it.
            began = min(own.start.time for own in epochs)
            was_scored = any(
                e.start.updates and e.start.time < began for e in loader.shares[0].used
            )
            return replace(leak, is_partial=leak.is_partial and not was_scored)
    return None


def _leak_from(epochs: list[Epoch], scoring: Epoch, scored: Samples) -> Leak | None:
    trained = Samples.joined([epoch.samples for epoch in epochs])
    is_by_index = is_the_same_data(epochs[0], scoring, transforms_may_differ=True)
    if is_by_index:
        level = max(trained.level, scored.level)
        one, other = {*trained.thinned(level).keys}, {*scored.thinned(level).keys}
        matches, in_training, in_scored = len(one & other), len(one), len(other)
    else:
        level = scored.level
        matches = trained.estimate(_matches_by_content(epochs, trained, scoring, scored))
        in_scored = len(scored)
        in_training = trained.estimate(len({*trained.keys})) >> level
        matches = min(matches, in_scored)
    if not matches or (not is_by_index and matches < max(_LEAST_MATCHES, _EQUAL_ROWS * in_scored)):
        return None
    setup = epochs[0].setup
    # If a part of the training set has not been seen yet, a part of it looks like another set.
    if setup.is_stream or setup.sampling.covers is None:
        seen = 1.0 if any(e.is_complete for e in epochs) and not setup.sampling.replaces else 0.0
    else:
        seen = min(1.0, trained.estimate(len({*trained.keys})) / max(1, setup.sampling.covers))
        seen = seen if setup.sampling.is_random or seen > _ALL_BUT_A_FEW else 0.0
    margin = 4 * math.sqrt(seen * (1 - seen) / in_scored)
    margin += _ESTIMATE_MARGIN if trained.level and not is_by_index else 0
    is_partial = matches < (_ALL_BUT_A_FEW * seen - margin) * in_scored
    is_partial &= scoring.is_complete and matches < _ALL_BUT_A_FEW * in_training
    return Leak(in_scored, matches, level, is_partial, epochs)


def _matches_by_content(
    epochs: list[Epoch], trained: Samples, scoring: Epoch, scored: Samples
) -> int:
    """The most scored samples that a large field finds among the trained ones."""
    once = epochs[0].samples
    counts = [0]
    for name in (name for name in trained.telling_fields if name in scored.fields):
        is_large = min(epochs[0].sizes.get(name, 0), scoring.sizes.get(name, 0)) > LABEL_BYTES
        distinct = dict(zip(once.keys, once.fields.get(name, ()), strict=False)).values()
        # Rows that are equal within one set are as likely to be equal between two.
        is_distinct = repeats_in([*distinct]) <= 0.01 * len(distinct)
        # An augmentation that leaves some samples as they were would look like a partial leak.
        is_steady = not epochs[0].draws or _is_steady(epochs, name)
        if (
            is_large
            and is_steady
            and (is_distinct or _are_copies(Samples.joined([once, scoring.samples]), name))
        ):
            counts.append(len({*scored.fields[name]} & {*trained.fields[name]}))
    return max(counts)


def _is_steady(epochs: list[Epoch], name: str) -> bool:
    shares = [agreement(epochs[0].samples, other.samples)[1].get(name) for other in epochs[1:]]
    return 1 in shares


def _are_copies(samples: Samples, name: str) -> bool:
    """Oversampling copies rows equally often, or only those of some classes. Chance does not."""
    if name not in samples.fields or samples.level:
        return False
    counts = Counter(samples.fields[name])
    copied = {digest for digest, count in counts.items() if count > 1}
    times = {counts[digest] for digest in copied}
    if len(copied) < 2 * _LEAST_MATCHES:
        return False
    if len(times) == 1 and (times != {2} or len(copied) == len(counts)):
        return True
    for labels in (column for other, column in samples.fields.items() if other != name):
        classes = {
            label for label, row in zip(labels, samples.fields[name], strict=True) if row in copied
        }
        others = [label for label in labels if label not in classes]
        if len(others) >= len(labels) / 3 and repeats_in(others) > len(others) / 2:
            return True
    return False


def trained_on(epoch: Epoch, leak: Leak) -> Outcome:
    title = f"samples of {epoch.setup.dataset} are both trained on and evaluated"
    if leak.is_all:
        title = f"a loader of {epoch.setup.dataset} scores only samples that were trained on"
    built_at = leak.training[0].setup.built_at
    finding = fault(
        Rule.TRAINED_ON,
        epoch,
        title,
        "no sample in both, unless the training set is scored on purpose",
        f"{about(leak.matches, leak.level)} of {about(leak.scored, leak.level)} evaluated samples "
        f"were trained on" + (f", through the loader of line {built_at.line}" if built_at else ""),
        "Split the indices once, with a fixed seed, and make both datasets from that one split. "
        "Copy or oversample samples only after the split.",
    )
    # Ranks that split the data apart are a bug of their own, and this follows from it.
    is_one_split = (
        len({(e.start.loader, e.setup.split) for e in leak.training if e.setup.sampling.shares})
        <= 1
    )
    return bug_if(leak.is_partial and is_one_split, finding)
