"""Strategies for loader options and probe datasets, within what a target supports."""

import dataclasses
from typing import Any, TypeVar

from hypothesis import strategies as st

from loaderguard.judge.capabilities import Capabilities
from loaderguard.scenario import Dataset, Options
from loaderguard.sweeps.sizes import SIZES

T = TypeVar("T")


def weighted(weights: dict[T, int]) -> st.SearchStrategy[T]:
    """The first value should be the plainest: Hypothesis favours it."""
    return st.sampled_from([value for value, weight in weights.items() for _ in range(weight)])


def swept(axis: str, weights: dict[Any, int]) -> dict[Any, int]:
    """These weights, and a weight of one for each other value that the sweep of sizes has."""
    return weights | {value: 1 for value in SIZES.axes[axis] if value not in weights}


def one_in(count: int) -> st.SearchStrategy[bool]:
    return weighted({False: count - 1, True: 1})


errors = weighted(
    {"plain": 4, "two-arguments": 1, "unpicklable": 1, "StopIteration": 1, "local-class": 1}
)

_WEIGHTED_BY_HAND = (
    *("batch_size", "num_workers", "world_size", "shuffle", "drop_last", "worker_type"),
    *("buffer_size", "persistent_workers", "prefetch_factor", "multiprocessing_context"),
)


def _for_other_options(workers: int) -> dict[str, st.SearchStrategy[Any]]:
    """Any other row of the table mostly keeps its default, and else takes a choice or a limit."""
    strategies = {}
    for option in dataclasses.fields(Options):
        facts = option.metadata
        is_left_out = option.name in _WEIGHTED_BY_HAND or facts.get("on_demand")
        if not is_left_out and (workers or not facts.get("needs_workers")):
            others = facts.get("choices") or facts.get("range") or (True,)
            strategies[option.name] = weighted({**dict.fromkeys(others, 1), option.default: 5})
    return strategies


@st.composite
def options(draw: st.DrawFn, capabilities: Capabilities, kind: str) -> Options:
    takes = capabilities.supported[kind]
    buffered = kind in ("chunks", "shards")
    counts = swept("num_workers", {0: 3, 1: 2, 2: 3})
    if "num_workers" not in takes or capabilities.refuses_workers:
        counts = {0: 1}
    elif capabilities.refuses_no_workers or buffered:
        del counts[0]
    pinned = {name: draw(st.sampled_from(values)) for name, values in capabilities.pins.items()}
    if Options(**pinned).needs_workers and len(counts) > 1:
        counts.pop(0, None)
    workers = pinned["num_workers"] if "num_workers" in pinned else draw(weighted(counts))
    sizes = swept("batch_size", {4: 3, 1: 2, 5: 1})
    batch_size = draw(weighted(sizes)) if "batch_size" in takes else 4
    choices: dict[str, st.SearchStrategy[Any]] = {
        "shuffle": one_in(6),
        "drop_last": one_in(6),
        "worker_type": weighted({"default": 4, "thread" if workers else "inline": 1}),
        "buffer_size": weighted({10: 3, 5: 3, 64: 1}),
    }
    if workers:
        choices["persistent_workers"] = st.booleans()
        choices["prefetch_factor"] = weighted(swept("prefetch_factor", {None: 3, 4: 1}))
        # These are rare, because a new interpreter for each worker takes seconds.
        choices["multiprocessing_context"] = weighted({"default": 60, "spawn": 1, "forkserver": 1})
    choices |= _for_other_options(workers)
    drawn = {name: draw(choice) for name, choice in choices.items() if name in takes}
    if drawn.get("worker_type") == "thread":
        drawn.pop("multiprocessing_context", None)
    return dataclasses.replace(Options(batch_size, workers, **drawn), **pinned)


@st.composite
def own_options(draw: st.DrawFn, capabilities: Capabilities) -> dict[str, str]:
    varied = capabilities.varied.items()
    return {
        name: draw(st.sampled_from(values))
        for name, values in varied
        if name not in capabilities.pins
    }


def _lengths(capabilities: Capabilities, kind: str, chosen: Options) -> dict[int, int]:
    size = chosen.batch_size
    lengths = {10 * size: 8, 6 * size + 1: 8, 3 * size - 1: 4, 40 * size: 4, size: 2, 1: 2}
    if kind in ("chunks", "shards"):  # mostly more than the buffer holds
        lengths |= {100: 16, 61: 8}
    lengths[(capabilities.contract.read_ahead + 100) * size] = 2  # more than it may read ahead
    lengths = swept("length", lengths)
    if chosen.shuffle:
        del lengths[0]
    return lengths


@st.composite
def datasets(draw: st.DrawFn, capabilities: Capabilities, kind: str, chosen: Options) -> Dataset:
    size = chosen.batch_size
    length = draw(weighted(_lengths(capabilities, kind, chosen)))
    some = (
        st.lists(
            st.integers(0, min(length, 6 * size) - 1), min_size=1, max_size=2, unique=True
        ).map(tuple)
        if length
        else st.just(())
    )
    features: dict[str, st.SearchStrategy[Any]] = {
        "array_bytes": st.sampled_from([100_000, 1 << 20] if length <= 25 else [100_000]),
        "slow": some,
        "failing": some,
        "collecting": some,
    }
    if capabilities.structures[0] != "array":
        features |= {"text_bytes": st.just(100_000), "unpicklable": some}
    if length > 40 * size:  # A long dataset of large samples would take gigabytes.
        features = {k: v for k, v in features.items() if not k.endswith("_bytes")}
    if "nested" in capabilities.structures:
        features["structure"] = st.just("nested")
    drawn = {name: draw(feature) for name, feature in features.items() if draw(one_in(7))}
    drawn["needs_mode"] = draw(st.booleans())  # It costs nothing, and disturbs no other check.
    if "failing" in drawn:
        drawn["error"] = draw(errors)
    if kind == "iterable" and draw(one_in(5)):
        drawn["rewinds"] = True
    if kind == "iterable" and draw(one_in(5)):
        drawn["ends_late"] = True
    if kind == "iterable" and chosen.num_workers > 1 and draw(st.booleans()):
        drawn["shares"] = tuple(
            draw(st.integers(0, 2 * size + 1)) for _ in range(chosen.num_workers - 1)
        )
    if kind in ("chunks", "shards"):
        drawn["piece_size"] = draw(st.sampled_from([4, 3, 25]))
    return Dataset(length, kind, **drawn)
