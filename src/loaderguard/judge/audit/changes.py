"""Between epochs: does the dataset change where it should, and only there?"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator

from ...findings import Rule
from .contents import LABEL_BYTES
from .job import Epoch, Share
from .outcomes import Outcome, fault
from .samples import agreement, repeats_in

_LEAST = 4


def stale_workers(share: Share) -> Iterator[Outcome]:
    """The consumer has changed a setting that the reading code uses, and no worker's copy has."""
    epochs = [e for e in share.epochs if e.setup.is_persistent and e.readers and e.probes]
    for earlier, later in itertools.pairwise(epochs):
        if {p.pid for p in earlier.probes} != {p.pid for p in later.probes}:
            continue
        old, new = earlier.start.settings, later.start.settings
        changed = [name for name in old if new.get(name) != old[name]]
        stale = [name for name in changed if _stays_in_the_workers(name, epochs)]
        # A change that has got through, in shared memory, may carry the same news.
        if not stale or any(_has_got_through(name, earlier, later) for name in changed):
            continue
        common, agreeing = agreement(earlier.samples, later.samples)
        is_unchanged = min(agreeing.values(), default=0) == 1 and common >= len(later.samples) / 2
        if not (is_unchanged or later.draws):
            continue
        name, setup = min(stale, key=len), later.setup
        received = f"the workers' old value in epoch {later.number}"
        if is_unchanged:
            received += f", where {common:,} of {common:,} samples are as in epoch {earlier.number}"
        by_set_epoch = ", so set_epoch does not reach them" if setup.has_set_epoch else ""
        yield fault(
            Rule.STALE_DATASET,
            later,
            f"persistent workers never see the change to {name}{by_set_epoch}",
            "the value that the main process has set",
            received,
            "Each persistent worker keeps the copy of the dataset that it started with. Set "
            "persistent_workers=False, or keep the value in shared memory, such as a "
            "multiprocessing.Value.",
            at=setup.reads_at,
            subject=name,
        )
        return


def _stays_in_the_workers(name: str, epochs: list[Epoch]) -> bool:
    """A cache or a handle that the reading itself fills changes in the workers too."""
    values = {(r.reader, r.settings.get(name)) for epoch in epochs for r in epoch.readers}
    return len(values) == len({reader for reader, _ in values}) and all(
        v is not None for _, v in values
    )


def _has_got_through(name: str, earlier: Epoch, later: Epoch) -> bool:
    return all(
        reader.settings.get(name) == epoch.start.settings.get(name)
        for epoch in (earlier, later)
        for reader in epoch.readers
    )


def drift(share: Share) -> Iterator[Outcome]:
    """A cache changes an item once, from a blank. A transform in place changes it at each read."""
    for earlier, later in itertools.pairwise(share.used[:2]):
        is_one_process = {p.pid for p in earlier.probes} == {p.pid for p in later.probes}
        if not (earlier.is_complete and is_one_process):
            continue
        common, agreeing = agreement(earlier.samples, later.samples)
        changed = round(common * (1 - min(agreeing.values(), default=1)))
        for name in _changed_by_reading(earlier) & _changed_by_reading(later) if changed else ():
            yield fault(
                Rule.DRIFT,
                later,
                f"the stored samples in {name} change at each read",
                "a read leaves the stored sample as it was",
                f"its items are changed in place, and {changed:,} of {common:,} samples differ "
                f"from epoch {earlier.number} to {later.number}",
                "Copy the sample before you change it: x = self.data[i].copy() or .clone(), or "
                "copy.deepcopy for a dict. Or write x = x - mean, and not x -= mean.",
                at=later.setup.reads_at,
                subject=name,
            )
            return


def _changed_by_reading(epoch: Epoch) -> set[str]:
    """A peek may have read the first batch before, so the others must have changed too."""
    changed: dict[str, list[set[int]]] = defaultdict(list)
    for store in (store for probe in epoch.probes for store in probe.stores):
        pairs = zip(store.before, store.after, strict=True)
        changed[store.name].append({old for old, new in pairs if old and old != new})
    return {
        name
        for name, batches in changed.items()
        if len(set().union(*batches)) >= _LEAST and 2 * sum(map(bool, batches)) > len(batches)
    }


def labels_move(share: Share) -> Iterator[Outcome]:
    """The same inputs and the same labels come in two epochs, in other pairs."""
    for earlier, later in share.successive():
        a, b = earlier.samples, later.samples
        if not (earlier.is_complete and later.is_complete) or later.draws or a.level or b.level:
            continue
        names = [
            n
            for n in a.telling_fields
            if n in b.fields and Counter(a.fields[n]) == Counter(b.fields[n])
        ]
        inputs = [
            n for n in names if later.sizes.get(n, 0) > LABEL_BYTES and not repeats_in(a.fields[n])
        ]
        labels = [
            n for n in names if later.sizes.get(n, 0) <= LABEL_BYTES and repeats_in(a.fields[n])
        ]
        for given, label in itertools.product(inputs[:1], labels if len(inputs) == 1 else ()):
            moved = len({*a.identities([given, label])} - {*b.identities([given, label])})
            if moved >= max(_LEAST, len(a) / 4):
                yield fault(
                    Rule.MIXED,
                    later,
                    f"the fields of the samples of {later.setup.dataset} no longer belong together",
                    f"each sample{given} with the same sample{label} in every epoch",
                    f"{moved:,} of {len(a):,} have another in epoch {later.number} than in "
                    f"{earlier.number}",
                    "Shuffle one list of indices, or all of the arrays by one permutation, and "
                    "never one of them alone.",
                    at=later.setup.reads_at,
                )
                return
