"""How a script takes each `Measure`. The checker says what the bounds are."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.predicates import INDEX, Bounded, Measure
from ...judge.expectation import least_full_batch
from ...judge.history import Resource
from ...judge.inspection import Layout
from ...subject.generators import DRAWN_FIRST, MOST_DRAWN
from .plan import SPIN_SECONDS, Plan, block

OF_RANKS = (Measure.DIFFERENT_BATCH_COUNTS, Measure.SAMPLES_ON_NO_RANK, Measure.REPEATS_AMONG_RANKS)
"""Measures that need the samples of each batch of each rank in the variable `ranks`."""
_ARRAYS = "arrays = [a for a in walk(kept) if type(a) is numpy.ndarray and a.dtype.kind in 'iuf']"
_CARRIER = "sample = next(part for part in walk(kept) if isinstance(part, Carrier))"
_ON_ALL_RANKS = "got = [n for batches in ranks for batch in batches for n in batch]"
_GENERATORS = {
    "random": ("random.seed(1)", "random.getrandbits(32)"),
    "numpy": ("numpy.random.seed(1)", "numpy.random.randint(1 << 32)"),
    "torch": ("torch.manual_seed(1)", "int(torch.empty((), dtype=torch.int32).random_())"),
}


@dataclass(frozen=True)
class Gauge:
    value: str
    """The expression that is held to the bounds."""
    message: str
    """What the script says if the value is outside them."""
    lines: Sequence[str] = ()
    """Lines that come just before the test."""
    start: Sequence[str] = ()
    """Lines that come before the first of the predicate's steps."""
    each_batch: Sequence[str] = ()
    is_read_at_each_batch: bool = False
    """Whether the test follows each batch, and not the last step."""

    def test(self, plan: Plan, bound: Bounded) -> list[str]:
        if bound.least is None:
            is_outside = f"{self.value} > {bound.most}" if bound.most else self.value
        elif bound.most is None:
            is_outside = f"{self.value} < {bound.least}"
        else:
            is_outside = f"not {bound.least} <= {self.value} <= {bound.most}"
        return [*self.lines, *plan.fail_if(is_outside, self.message)]


def gauge_of_samples(plan: Plan, bound: Bounded) -> Gauge | None:
    """The gauges that find the samples of the predicate's steps in `got`."""
    length = plan.scenario.dataset.length
    return {
        Measure.SAMPLES: Gauge("len(got)", "it gave {len(got)} samples: {got}"),
        Measure.DISTINCT_SAMPLES: Gauge("len(set(got))", "it gave only {sorted(set(got))}"),
        Measure.JUMPS: Gauge(
            f"sum(b != (a + 1) % {length} for a, b in zip(got, got[1:]))",
            "the stream does not repeat the dataset: {got}",
        ),
        Measure.SPREAD_OF_COUNTS: Gauge(
            f"max(map(got.count, got)) - min(map(got.count, range({length})))",
            "some samples come more often than others: {got}",
        ),
        Measure.REPEATED_PASSES: Gauge(
            f"got[:{length}] == got[{length}:{2 * length}]", "two passes have one order: {got}"
        ),
    }.get(bound.measure)


def gauge_of_a_batch(plan: Plan, bound: Bounded) -> Gauge | None:
    """The gauges that are read at each `batch`."""
    length = plan.scenario.dataset.length
    match bound.measure:
        case Measure.BATCH_SIZE:
            return Gauge("len(got)", "a batch of {got}", [f"got = {plan.samples}"])
        case Measure.SHORT_BATCHES:
            full = least_full_batch(plan.scenario.options)
            lines = [f"got = {plan.samples}", f"short += [got] if len(got) < {full} else []"]
            return Gauge("len(short)", "these batches are short: {short}", lines, ["short = []"])
        case Measure.MIXED_BATCHES:
            texts = plan.layout(plan.inspection.texts).expression()
            message = "the arrays of samples {arrays} came with the texts of {texts}"
            lines = [f"arrays = {plan.samples}", f"texts = {texts}"]
            return Gauge("arrays != texts", message, lines)
        case Measure.FOREIGN_BATCHES:
            is_second = getattr(plan.occurrence.step, "iterator", 0)
            value = f"min(got) < {length}" if is_second else f"max(got) >= {length}"
            message = "samples {got} are from the other loader's dataset"
            return Gauge(value, message, [f"got = {plan.samples}"])
        case Measure.CHANGED_VALUES:
            dataset = plan.scenario.dataset
            as_float32 = "numpy.float32(x) if isinstance(x, (int, float)) else x"
            rounded = as_float32 if bound.of else "x"
            lines = [
                f"sent = [{dataset.source_of_extra} for i in {plan.samples}]",
                f"changed = changed_among(sent, batch, lambda x: {rounded})",
            ]
            return Gauge("changed", "{changed[0]!r} is not in {batch!r:.600}", lines)
        case Measure.CHANGED_DTYPES:
            dataset = plan.scenario.dataset
            sent = f"[{dataset.source_of_extra} for i in {plan.samples}]"
            lines = [f"sent = {sent}", "dtypes = new_dtypes(sent, batch)"]
            return Gauge("dtypes", "{sent[0]!r} arrived as {dtypes[0]}", lines)
        case Measure.DAMAGED_BATCHES:
            message = "this is no batch of whole samples: {batch!r:.300}"
            return Gauge("not is_whole", message, _is_whole(plan))
    return None


def _is_whole(plan: Plan) -> list[str]:
    dataset, layout = plan.scenario.dataset, plan.layout(plan.inspection.numbers)
    test = f"got and max(got) < {dataset.length}"
    if layout.to_leaf.endswith("[0]"):
        rows = Layout(layout.to_samples, layout.to_leaf.removesuffix("[0]"))
        width = max(1, dataset.array_bytes // 8)
        test += f" and {rows.expression('{}.tolist()')} == [[n] * {width} for n in got]"
    suppress = "with contextlib.suppress(LookupError, TypeError):"
    return ["is_whole = False", *block(suppress, f"got = {plan.samples}", f"is_whole = {test}")]


def other_gauge(plan: Plan, bound: Bounded) -> Gauge:
    match bound.measure:
        case Measure.OVERWRITTEN_BATCHES:
            return Gauge(
                "changed",
                "a batch of samples {changed[0][0]} now holds {changed[0][1]}",
                [
                    f"pairs = [(was, {plan.samples}) for batch, was in kept]",
                    "changed = [(was, now) for was, now in pairs if now != was]",
                ],
                each_batch=[f"kept.append((batch, {plan.samples}))"],
            )
        case Measure.RESEEDINGS:
            seed, draw = _GENERATORS[bound.of]
            to_come = f"to_come = [{draw} for _ in range({MOST_DRAWN})][{DRAWN_FIRST}:]"
            return Gauge(
                f"{draw} not in to_come",
                f"the loader has reseeded the global generator of {bound.of}",
                start=[seed, to_come, seed, f"[{draw} for _ in range({DRAWN_FIRST})]"],
            )
        case Measure.WORKERS:
            is_threads = bound.of == Resource.THREADS
            count = "threading.active_count() - 1" if is_threads else "len(children())"
            asked = f"num_workers={plan.scenario.options.num_workers}"
            return Gauge("count", f"it runs {{count}} {bound.of} for {asked}", [f"count = {count}"])
    tables = _of_the_program(plan) | _of_the_dataset(plan, bound.of) | _OF_KEPT_ARRAYS
    return tables[bound.measure]


def _of_the_program(plan: Plan) -> dict[Measure, Gauge]:
    clock = "cpu_seconds()" if plan.in_processes else "time.process_time()"
    start, used = f"before = {clock}", f"used = {clock} - before"
    return {
        Measure.LENGTH_ERROR: Gauge(
            "batches != length",
            "len(loader) is {length}, and the epoch has {batches} batches",
            start=["length, batches = len(loader), 0"],
            each_batch=["batches += 1"],
        ),
        Measure.DIFFERENT_AXES: Gauge(
            "len(forms)",
            "the batches differ in their axes: {list(forms.values())}",
            start=["forms = {}"],
            each_batch=["forms[axes_of(batch)] = form_of(batch)"],
        ),
        Measure.ANSWERS: Gauge(
            "answered",
            "it had been ended, and raised no error",
            start=["answered = False"],
            each_batch=["answered = True"],
        ),
        Measure.IDLE_CPU_SECONDS: Gauge(
            "used",
            f"it used {{used:.1f}} s of CPU in {SPIN_SECONDS:g} idle seconds",
            [start, f"time.sleep({SPIN_SECONDS:g})", used],
        ),
        # Workers may be gone after the last batch, so the time is taken at each one.
        Measure.WAITING_CPU_SECONDS: Gauge(
            "used",
            "it used {used:.1f} s of CPU while it waited",
            [used],
            [start],
            is_read_at_each_batch=True,
        ),
        Measure.DIFFERENT_BATCH_COUNTS: Gauge(
            "len(set(map(len, ranks)))", "the ranks get {list(map(len, ranks))} batches"
        ),
        Measure.SAMPLES_ON_NO_RANK: Gauge(
            "missing",
            "{missing} samples are on no rank",
            [_ON_ALL_RANKS, f"missing = {plan.scenario.dataset.length} - len(set(got))"],
        ),
        Measure.REPEATS_AMONG_RANKS: Gauge(
            "repeated",
            f"the ranks repeat {{repeated}} {'samples' if plan.holding == INDEX else 'numbers'}",
            [_ON_ALL_RANKS, "repeated = len(got) - len(set(got))"],
        ),
    }


def _of_the_dataset(plan: Plan, hook: str) -> dict[Measure, Gauge]:
    """`dataset.py` writes the lines that leave these notes."""
    spans = [f'spans = [span.split() for span in note.read().decode().split("{hook}")]']
    around = f"the reads around the calls of {hook}() are {{spans}}"
    between = "spans[1:-1]" if hook == "on_epoch_begin" else "spans[:-1]"
    fewest = f"min((len(set(span)) for span in {between}), default=sys.maxsize)"
    notes = ["notes = note.read().decode().split()"]
    workers = ["workers = set(map(int, note.read().split())) - {os.getpid()}"]
    seconds = plan.capabilities.contract.linger + sum(plan.holds.values())
    return {
        Measure.HOOK_CALLS: Gauge("len(spans) - 1", f"a call is left out: {around}", spans),
        Measure.READS_BEFORE_HOOK: Gauge("spans[0]", f"a call is too late: {around}", spans),
        Measure.SAMPLES_BETWEEN_HOOKS: Gauge(fewest, f"a call is too soon: {around}", spans),
        Measure.READS: Gauge(
            "len(notes)", "it has read {len(notes)} samples", ["time.sleep(3)", *notes]
        ),
        Measure.READS_TOO_FAR: Gauge(
            "note.read()", f"it has read as far as sample {plan.too_far_ahead}", ["time.sleep(3)"]
        ),
        Measure.READERS_OF_ONE_FILE: Gauge(
            "len(workers)",
            "workers {workers} read through a file that another process opened",
            ["workers = set(note.read().split())"],
        ),
        Measure.READING_PROCESSES: Gauge("len(workers)", "processes {workers} have read", workers),
        Measure.FORKED_READERS: Gauge("workers", "workers {workers} were forked", workers),
        Measure.CALLBACK_CALLS: Gauge("len(notes)", "it was called {len(notes)} times", notes),
        Measure.READS_BEFORE_CALLBACK: Gauge(
            "early",
            "workers {early} read before they had called it",
            [
                *notes,
                'early = {n for at, n in enumerate(notes) if "+" + n not in notes[:at]}',
                'early = {n for n in early if n[0] != "+"} - {str(os.getpid())}',
            ],
        ),
        Measure.UNFINISHED_BLOCKS: Gauge(
            "unfinished()",
            "{unfinished()} `finally` block(s) never ran",
            [
                "marks = pathlib.Path(note.name).read_text",
                'unfinished = lambda: marks().count("+") - marks().count("-")',
                f"until = time.monotonic() + {seconds:g}  # Workers may stop in the background.",
                *block("while unfinished() and time.monotonic() < until:", "time.sleep(0.1)"),
            ],
        ),
    }


_OF_KEPT_ARRAYS = {
    Measure.CHANGED_BY_A_CHILD: Gauge(
        "before != [a.tolist() for a in arrays]",
        "a forked child's writes changed the batches that this process kept",
        [
            _ARRAYS,
            "before = [a.tolist() for a in arrays]",
            "forked = os.fork()",
            "if not forked:",
            "    [a.fill(99) for a in arrays if a.flags.writeable]",
            "    os._exit(0)",
            "os.waitpid(forked, 0)",
        ],
    ),
    Measure.READ_ONLY_ARRAYS: Gauge(
        "sum(not a.flags.writeable for a in arrays)", "the batch holds a read-only array", [_ARRAYS]
    ),
    Measure.SEPARATED_VIEWS: Gauge(
        "not numpy.shares_memory(numpy.asarray(sample.whole), numpy.asarray(sample.part))",
        "two views of one tensor no longer share memory",
        [_CARRIER],
    ),
    Measure.COPIED_EXPANSIONS: Gauge(
        "any(numpy.asarray(sample.expanded).strides)",
        "an expanded tensor was copied out in full",
        [_CARRIER],
    ),
}
