"""Flags that a target's signature, or one of its bugs, suggests."""

import difflib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..contract import Contract
from ..core.conditions import Condition
from ..findings import Rule
from ..steps.base import OTHER_METHOD_NAMES
from .occurrences import Occurrence

_COUNT = r"(?:n|num|nb|max|number_of)_?"
_WORKER = r"(?:workers?|jobs|threads?|procs?|process(?:es)?|cpus?|readers?|parallel_calls)"
_OTHER_NAMES = {
    "num_workers": rf"{_COUNT}\w*{_WORKER}|{_WORKER}(?:_(?:count|num))?|concurrency|parallelism",
    "batch_size": r"bs|bsz|batch|batch_?(?:size|len|length)|samples_per_(?:batch|gpu)",
    "prefetch_factor": r"(?:n_|num_|max_)?prefetch(?:_\w+)?",
    "persistent_workers": r"persist\w*|(?:keep|reuse)_workers",
    "shuffle": r"(?:do|is)_shuffle|shuffled|randomi[sz]e",
    "drop_last": r"drop_(?:last|remainder|incomplete|partial)\w*|discard_\w*last\w*",
    "multiprocessing_context": r"mp_(?:context|ctx)|(?:mp_)?start_method",
    "rank": r"global_rank|process_index|shard_(?:id|index)|cur_shard",
    "world_size": r"num_(?:replicas|shards|ranks)|nranks|shard_count",
}


def renames_for(parameters: Mapping[str, str], taken: Collection[str]) -> list[str]:
    """`taken` are the names, ours or the target's, that are in use already."""
    free = [name for name in parameters if name not in taken and name not in _OTHER_NAMES]
    hints = []
    for ours, pattern in _OTHER_NAMES.items():
        alike = [parameter for parameter in free if re.fullmatch(pattern, parameter.lower())]
        alike += difflib.get_close_matches(ours, free, cutoff=0.85)
        if alike and ours not in taken and ours not in parameters:
            hints.append(f"--rename {ours}={alike[0]}")
    return hints


def method_renames_for(methods: Collection[str]) -> list[str]:
    """`methods` are those that the loader has, by our names where they have been renamed."""
    return [
        f"--rename {ours}={theirs}"
        for ours, names in OTHER_METHOD_NAMES.items()
        for theirs in [name for name in names if name in methods and ours not in methods][:1]
    ]


_ALLOWED_BY: dict[Rule | None, tuple[str, bool]] = {
    Rule.VALUES: ("rounds_to_float32", True),
    Rule.DTYPE: ("keeps_dtypes", False),
    Rule.OVERWRITTEN: ("reuses_batches", True),
}


def contracts_for(occurrence: Occurrence, contract: Contract) -> Iterator[tuple[str, Any]]:
    """Fields that would allow it. There are none for a swallowed error, or after a fault."""
    rule, triggers = occurrence.finding.rule, occurrence.triggers
    if Condition.TWO_ITERATORS in triggers and contract.independent_iterators:
        yield "independent_iterators", False
    if rule in _ALLOWED_BY:
        yield _ALLOWED_BY[rule]
    if occurrence.finding.details.subject == "__getitems__":
        yield "batched_reads", False
    if rule in (Rule.OUT_OF_ORDER, Rule.SHORT_EPOCH) and Condition.UNFINISHED in triggers:
        yield "continues_after_break", True
    if triggers:
        return
    if rule is Rule.OUT_OF_ORDER:
        yield "ordered", False
    if rule in (Rule.REPEATED, Rule.SURPLUS, Rule.OUT_OF_ORDER):
        yield from (("pads_last_batch", True), ("endless", True))
    if rule is Rule.STALL and (slept := occurrence.finding.details.seconds):
        yield "stall_after", math.ceil(slept + 1)
