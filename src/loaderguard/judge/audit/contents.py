"""Each epoch: is each sample the one that its index asked for, and is each batch in one piece?"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ...core.wording import counted
from ...findings import Rule
from ...protocol.records import Probe
from .job import Epoch, Share
from .outcomes import Note, Outcome, bug_if, fault
from .samples import Identity, agreement, repeats_in

LABEL_BYTES = 8
"""A field of no more than this is a label or an id, and equal ones are no surprise."""
REOPEN = (
    "Forked workers share one offset for each open file. Open it in each worker, on the first "
    "read or in a worker_init_fn, or read with os.pread."
)
_SEVERAL = 0.02
_LEAST = 3
_RAISE = (
    "Catch only the errors that you expect, and count and log them. Take the samples that cannot "
    "be read out of the dataset when you build it, or mend them."
)


def swallowed_errors(share: Share) -> Iterator[Outcome]:
    """A few unreadable files are often skipped on purpose. A share of the data is not."""
    reads = replaced = 0
    example: tuple[Epoch, Probe] | None = None
    for epoch in share.used:
        shared = _keys_that_share_a_sample(epoch)
        dropped = any(read.dropped for read in epoch.reads)
        for probe in epoch.probes:
            if (trace := probe.trace) is None:
                continue
            keys = probe.keys if trace.reads <= len(probe.keys) else []
            stand_ins = [n for n in trace.caught if keys and keys[n] in shared]
            # A cache that catches KeyError does so for all kinds of sample, equal or not.
            bad = trace.replaced or (stand_ins if stand_ins == trace.caught else [])
            reads, replaced = reads + trace.reads, replaced + len(bad)
            if bad or (trace.error and (epoch.setup.is_stream or dropped)):
                example = example or (epoch, probe)
    if example is not None and replaced:
        yield _replaced(*example, replaced, reads)
    elif (dropped_some := _dropped(share, example)) is not None:
        yield dropped_some
    elif example is not None and example[1].trace is not None:
        epoch, trace = example[0], example[1].trace
        title = f"the stream {epoch.setup.dataset} catches {trace.error}, and may skip samples"
        yield Note(
            fault(Rule.REPLACED, epoch, title, "no error", "errors", _RAISE, at=trace.caught_at)
        )


def _replaced(epoch: Epoch, probe: Probe, replaced: int, reads: int) -> Outcome:
    assert probe.trace is not None
    received = f"{replaced:,} of {counted(reads, 'traced read')} caught {probe.trace.error}"
    if counts := Counter(epoch.samples.identities()).most_common(1):
        received += (
            f"; one sample came {counts[0][1]:,} times in epoch {epoch.number}"
            if counts[0][1] > 1
            else ""
        )
    finding = fault(
        Rule.REPLACED,
        epoch,
        f"{epoch.setup.dataset} swallows errors, and gives another sample in place of each that "
        "fails",
        "the sample that each index asks for",
        received,
        _RAISE,
        at=probe.trace.caught_at,
    )
    return bug_if(replaced >= max(_LEAST, _SEVERAL * reads), finding)


def _dropped(share: Share, example: tuple[Epoch, Probe] | None) -> Outcome | None:
    for epoch in share.used:
        dropped = sum({read.reader: read.dropped for _, read in epoch.delivered}.values())
        if dropped:
            trace = example and example[1].trace
            finding = fault(
                Rule.REPLACED,
                epoch,
                f"{epoch.setup.dataset} gives None in place of samples, which are lost",
                "a sample for each index",
                f"{dropped:,} of {epoch.sample_count:,} in epoch {epoch.number} are None"
                + (f", after {trace.error}" if trace else ""),
                _RAISE,
                at=trace.caught_at if trace else epoch.setup.reads_at,
            )
            return bug_if(trace and dropped >= max(_LEAST, _SEVERAL * epoch.sample_count), finding)
    return None


def _keys_that_share_a_sample(epoch: Epoch) -> set[int]:
    """A stand-in may keep the label and the id, so only the large fields count."""
    samples, sizes = epoch.samples, epoch.sizes
    names = [name for name in samples.fields if sizes.get(name, 0) > LABEL_BYTES]
    if epoch.setup.is_stream or not samples.fields:
        return set()
    keys: dict[Identity, set[int]] = defaultdict(set)
    for key, identity in zip(samples.keys, samples.identities(names or None), strict=True):
        keys[identity].add(key)
    return {key for same in keys.values() if len(same) > 1 for key in same}


def equal_samples(share: Share) -> Iterator[Outcome]:
    """Rows may truly be equal, so a bug needs proof that these are not."""
    for epoch in share.used[:2]:
        shared = _keys_that_share_a_sample(epoch)
        samples = epoch.samples
        if len(shared) < max(2 * _LEAST, 0.1 * len(samples.place_of)):
            continue
        large = [name for name in samples.fields if epoch.sizes.get(name, 0) > LABEL_BYTES]
        if not large:
            continue
        cause = _reuses_a_buffer(share, epoch, large) or _misses_its_store(epoch, shared)
        distinct = len(set(samples.identities(large)))
        finding = fault(
            Rule.SAME_SAMPLE,
            epoch,
            f"different indices of {epoch.setup.dataset} give one sample",
            f"{len(samples.place_of):,} different samples, unless their rows are truly equal",
            f"{distinct:,} in epoch {epoch.number}" + (f"; {cause}" if cause else ""),
            "See that __getitem__ reads the index that it is given, and returns a new array or "
            "dict each time, and not a buffer that the next read fills again.",
            at=epoch.setup.reads_at,
        )
        yield bug_if(cause, finding)
        return


def _reuses_a_buffer(share: Share, epoch: Epoch, large: list[str]) -> str | None:
    head = epoch.head
    batches: dict[int, set[Identity]] = defaultdict(set)
    for batch, identity in zip(head.batches, head.identities(large), strict=True):
        batches[batch].add(identity)
    is_one_each = all(len(same) == 1 for same in batches.values()) and len(head) > 2 * len(batches)
    if not is_one_each or repeats_in([*map(frozenset, batches.values())]) or len(batches) < _LEAST:
        return None
    # In a fixed order, a dataset may give each sample for a whole batch on purpose.
    is_shuffled = epoch.setup.sampling.is_random and epoch.setup.sampling.replaces is not None
    return (
        "each batch is one sample over and over" if is_shuffled or _stores_differ(epoch) else None
    )


def _stores_differ(epoch: Epoch) -> bool:
    stores = (store for probe in epoch.probes for store in probe.stores)
    return any(all(store.before) and not repeats_in(store.before) for store in stores)


def _misses_its_store(epoch: Epoch, shared: set[int]) -> str | None:
    """Some samples are their rows in a collection, and the equal ones are not."""
    samples = epoch.samples
    rows: dict[str, dict[int, int]] = defaultdict(dict)
    for probe in epoch.probes:
        for store in probe.stores:
            rows[store.name].update(zip(probe.keys, store.before, strict=False))
    for name, by_key in rows.items():
        known = [key for key in by_key if key in samples.place_of and by_key[key]]
        for column in samples.fields.values():
            given = {key: column[samples.place_of[key]] for key in known}
            wrong = [key for key in known if key in shared and given[key] != by_key[key]]
            if len(wrong) >= _LEAST and sum(given[key] == by_key[key] for key in known) >= _LEAST:
                return f"their rows in {name} differ, such as that of index {wrong[0]}"
    return None


def parted_fields(share: Share) -> Iterator[Outcome]:
    for epoch in share.used:
        if parted := [probe.parted for probe in epoch.probes if probe.parted]:
            first, second = parted[0]
            yield fault(
                Rule.MIXED,
                epoch,
                f"the fields of a batch of {epoch.setup.dataset} no longer belong together",
                f"each sample{first} beside its own sample{second}",
                f"the collate function puts them into different orders, in "
                f"{counted(len(parted), 'batch')} of epoch {epoch.number} that were looked at",
                "Sort or shuffle the list of samples first, and only then take the fields apart.",
            )
            return


def shared_offsets(share: Share) -> Iterator[Outcome]:
    for epoch in share.used:
        movers = defaultdict(set)
        for probe in epoch.probes:
            for name in probe.moved_files:
                movers[name].add(probe.pid)
        for name in (name for name, pids in movers.items() if len(pids) > 1):
            harm = _samples_that_change(share)
            if harm or not any(reader.has_process_lock for reader in epoch.readers):
                yield fault(
                    Rule.SHARED_FILE,
                    epoch,
                    f"the workers share the offset of the open file {name}",
                    "a file of its own in each worker",
                    f"{len(movers[name])} workers move the one offset"
                    + (f", and {harm}" if harm else ""),
                    REOPEN,
                    at=epoch.setup.reads_at,
                    subject=name,
                )
                return


def _samples_that_change(share: Share) -> str | None:
    for earlier, later in zip(share.used, share.used[1:], strict=False):
        if (
            not (earlier.draws or earlier.setup.is_stream)
            and earlier.start.settings == later.start.settings
        ):
            common, agreeing = agreement(earlier.samples, later.samples)
            if changed := round(common * (1 - min(agreeing.values(), default=1))):
                return f"{changed:,} of {common:,} samples differ from one epoch to the next"
    return None


def labels_in_another_loader(share: Share) -> Iterator[Outcome]:
    """Two loaders of one length are read in step, and one has nothing but labels."""
    for labels in share.training[:1]:
        sizes = labels.sizes.values()
        if not sizes or max(sizes) > LABEL_BYTES or labels.setup.is_stream:
            continue
        for inputs in share.rank.epochs:
            is_in_step = (inputs.start.updates, inputs.setup.length, inputs.setup.batch_size) == (
                labels.start.updates,
                labels.setup.length,
                labels.setup.batch_size,
            )
            has_only_inputs = min(inputs.sizes.values(), default=0) > LABEL_BYTES
            pairs = list(zip(inputs.head.keys, labels.head.keys, strict=False))
            apart = sum(one != other for one, other in pairs)
            is_shuffled = inputs.is_shuffled or labels.is_shuffled
            if (
                is_in_step
                and has_only_inputs
                and inputs.role is labels.role
                and is_shuffled
                and 2 * apart > len(pairs)
            ):
                yield fault(
                    Rule.MIXED,
                    labels,
                    "inputs and labels no longer belong together, as two loaders shuffle them "
                    "apart",
                    "the same index from both loaders",
                    f"another for {apart:,} of the first {counted(len(pairs), 'sample')}",
                    "Put inputs and labels into one dataset, such as TensorDataset(x, y), with "
                    "one loader.",
                )
                return
