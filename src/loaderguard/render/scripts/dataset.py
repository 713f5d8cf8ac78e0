"""A script's dataset. Sample i holds the number i, and the class has only the faults that count."""

from collections.abc import Iterator

from ... import steps
from ...core.native import source_of_native_call
from ...datasets.base import noted_block
from ...datasets.spec import Dataset
from ...findings import Rule
from . import linux
from .access import Access
from .array_checks import CARRIER, attachments
from .plan import BAD_SAMPLE, BUG, Plan, block, indented
from .side_checks import hook_methods, in_each_read

_DRAWS = {"random": "random.random()", "numpy": "numpy.random.random()"}
_SAMPLES = {
    "array": "{values}",
    "text": "{text}",
    "tuple": "{values}, {text}",
    "dict": '{{"values": {values}, "name": {text}}}',
    "nested": '{{"input": {{"views": [{values}]}}, "about": {{"name": {text}}}}}',
    "subclass": "Record(values={values}, name={text})",
}
_ERRORS = {
    "plain": f'ValueError("{BAD_SAMPLE}")',
    "StopIteration": f'StopIteration("{BAD_SAMPLE}")',
    "two-arguments": f'DatasetError("{BAD_SAMPLE}", i)',
    "unpicklable": f'ValueError("{BAD_SAMPLE}", threading.Lock())',
    "local-class": f'type("LocalError", (Exception,), {{}})("{BAD_SAMPLE}")',
}
_PICKLING = {
    "once": [
        "pickles = itertools.count()",
        *block(
            "def __reduce__(self):",
            *block("if next(self.pickles):", f'raise ValueError("{BAD_SAMPLE}")'),
            "return Numbers, ()",
        ),
    ],
    "into-an-error": block(
        "def __reduce__(self):  # The worker fails before it has read the bytes.",
        f'return int, ("{BAD_SAMPLE}",), bytes(1 << 22)',
    ),
}
_CLASSES = {
    "DatasetError(": block(
        "class DatasetError(Exception):",
        *block("def __init__(self, what, index):", 'super().__init__(f"{what}: {index}")'),
    ),
    "Unpicklable(": block(
        "class Unpicklable(str):",
        *block("def __reduce_ex__(self, protocol):", 'raise TypeError("this cannot be pickled")'),
    ),
    "Record(": block(
        "class Record(dict):",
        *block("def __init__(self, source=None, **fields):", "super().__init__(**fields)"),
    ),
    "Carrier(": CARRIER,
    "LateText(": linux.LATE_TEXT,
}


def dataset_blocks(plan: Plan, access: Access) -> list[list[str]]:
    scenario = plan.scenario
    read = [*_before_the_read(plan, access), *_sample(plan, access)]
    if scenario.dataset.has_finally == "read":
        read = noted_block(*read)
    methods = scenario.probe.script(scenario.dataset, scenario.options, access.worker_number, read)
    head: list[str] = [f'kind = "{scenario.dataset.kind}"'] * access.through_adapter
    if any("self.note" in line for line in methods):
        head += block("def __init__(self):", "self.note = pathlib.Path(note.name)")
    head += _epoch_hook(scenario.dataset)
    head += [*hook_methods(plan), *_PICKLING.get(scenario.dataset.pickling, ())]
    head += ["cache = {}"] * scenario.dataset.cached
    if plan.finding.rule is Rule.FOREIGN:
        head += ["first = 0"]
    base = access.base_of(scenario.dataset.kind)
    helpers = [lines for call, lines in _CLASSES.items() if call in "".join(read)]
    numbers = [f"class Numbers{f'({base})' * bool(base)}:", *indented([*head, *methods])]
    others = block("class Others(Numbers):", f"first = {scenario.dataset.length}")
    return [*helpers, numbers, others * (plan.finding.rule is Rule.FOREIGN)]


def _epoch_hook(dataset: Dataset) -> list[str]:
    if not dataset.has_set_epoch:
        return []
    fields, body = ["epoch = 0"], ["self.epoch = epoch"]
    if dataset.shuffles == "in-set_epoch":
        fields.append(f"order = range({dataset.length})")
        body += block("if epoch:", f"self.order = random.sample(self.order, {dataset.length})")
    return [*fields, *block("def set_epoch(self, epoch):", *body)]


def _among(samples: tuple[int, ...]) -> str:
    return f"i == {samples[0]}" if len(samples) == 1 else f"i in {samples}"


def _before_the_read(plan: Plan, access: Access) -> Iterator[str]:
    dataset, rule = plan.scenario.dataset, plan.finding.rule
    # The first reader that gets here leaves a note, which any process can see.
    is_first, leave_note = "not self.note.read_text()", "self.note.write_text(str(os.getpid()))"
    if plan.scenario.probe.is_indexed and not plan.target.built_in:
        yield from block(f"if i >= {dataset.length}:", "raise IndexError(i)")
    if dataset.shuffles == "in-set_epoch":
        yield "i = self.order[i]"
    held = tuple(each.sample for each in plan.holds if isinstance(each, steps.Hold))
    if plan.scenario.has(steps.KillWorker):
        yield from block(f"if {_among(held)}:", leave_note) if held else [leave_note]
    elif rule is Rule.READ_AHEAD:
        yield from block(f"if i == {too_far_ahead(plan)}:", leave_note)
    yield from in_each_read(plan)
    yield from _held(plan, "start")
    yield from _beside_the_read(plan)
    if dataset.exiting and plan.in_processes:
        yield from block(f"if {_among(dataset.exiting)} and {is_first}:", leave_note, "os._exit(0)")
    if dataset.slow:
        yield from block(f"if {_among(dataset.slow)}:", f"time.sleep({dataset.slow_seconds:g})")
    if dataset.failing:
        fail = f"raise {_ERRORS[dataset.error]}"
        if rule is Rule.OLD_ERROR:
            yield from block(f"if {_among(dataset.failing)} and {is_first}:", leave_note, fail)
        else:
            yield from block(f"if {_among(dataset.failing)}:", fail)


def _beside_the_read(plan: Plan) -> Iterator[str]:
    dataset = plan.scenario.dataset
    if dataset.collecting:
        yield from block(f"if {_among(dataset.collecting)}:", "gc.collect()")
    if dataset.native:
        # A script cannot release a read just before its next step, so the work fills the hold.
        held = (seconds for hold, seconds in plan.holds.items() if _is_native(hold, plan))
        yield f"until = time.monotonic() + {dataset.slow_seconds + sum(held):g}"
        test = f"while {_among(dataset.native)} and time.monotonic() < until:"
        yield from block(test, source_of_native_call(plan.capabilities.frameworks))
    if dataset.blank:
        yield from block(f"if {_among(dataset.blank)}:", f"return {dataset.blank_as}")


def _is_native(hold: steps.Step, plan: Plan) -> bool:
    return isinstance(hold, steps.Hold) and hold.sample in plan.scenario.dataset.native


def too_far_ahead(plan: Plan) -> int:
    options, length = plan.scenario.options, plan.scenario.dataset.length
    taken = sum(each.batches for each in plan.program if isinstance(each, steps.Next))
    return min(length - 1, (plan.capabilities.contract.read_ahead + taken) * options.batch_size)


def _held(plan: Plan, at: str) -> Iterator[str]:
    for hold, seconds in plan.holds.items():
        if isinstance(hold, steps.Hold) and hold.at == at and not _is_native(hold, plan):
            pause = 3600 if hold.stuck and plan.in_processes else seconds
            yield from block(f"if i == {hold.sample}:", f"time.sleep({pause:g})")


def _sample(plan: Plan, access: Access) -> Iterator[str]:
    dataset = plan.scenario.dataset
    values = _values(plan, access)
    if dataset.needs_mode:
        yield f"values = {values}"
        yield from _transform(plan, access)
        values = "values"
    if dataset.tensors:
        values = access.as_tensor(values)
    yield from _held(plan, "end")
    text = f"str(i).ljust({dataset.text_bytes})" if dataset.text_bytes else "str(i)"
    lines, text = attachments(plan, access, text)
    yield from lines
    for wrapper, samples in (("Unpicklable", dataset.unpicklable), ("LateText", dataset.sent_late)):
        if samples:
            text = f"{wrapper}({text}) if {_among(samples)} else {text}"
    sample = _SAMPLES[dataset.structure].format(values=values, text=text)
    yield f"return self.cache.setdefault(i, ({sample}))" if dataset.cached else f"return {sample}"


def _values(plan: Plan, access: Access) -> str:
    finding, width = plan.finding, plan.scenario.dataset.array_bytes // 8
    numbers: dict[Rule | None, str] = {
        Rule.EPOCH_NUMBER: "self.epoch",
        Rule.COUNT_UNDONE: "self.epoch",
        Rule.FOREIGN: "self.first + i",
    }
    number = numbers.get(finding.rule, "i")
    if finding.rule is Rule.DRAWS:  # The number is small enough for a float32 to hold it.
        number = f"int({_DRAWS.get(str(finding.details.subject), access.draw)} * 2**24)"
    if "numpy" not in plan.capabilities.frameworks:
        return f'array.array("q", [{number}])' + f" * {width}" * (width > 1)
    return f"numpy.full({width}, {number})" if width > 1 else f"numpy.array([{number}])"


def _transform(plan: Plan, access: Access) -> list[str]:
    call = access.transform or block("if exiting.is_set():", 'raise RuntimeError("too late")')
    if plan.finding.rule is not Rule.LATE_TRANSFORM:
        return call
    say = f'print("{BUG}a transform ran after an exit hook", file=sys.stderr, flush=True)'
    if not access.transform:
        return block("if exiting.is_set():", say, "os._exit(1)")
    return [*block("try:", *call), *block("except Exception:", say, "os._exit(1)")]
