"""A script's dataset. Sample i holds the number i, and the class has only the faults that count."""

from collections.abc import Iterator

from ... import steps
from ...core.native import source_of_native_call
from ...core.options import CALLBACKS
from ...core.predicates import EPOCH, INDEX, AsRecorded, Measure, Succeeds
from ...datasets.base import noted_block
from ...datasets.spec import Dataset
from .access import Access
from .plan import BAD_SAMPLE, BUG, Plan, block, indented
from .recorded import logging_of_a_read, logging_of_hooks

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
_OF_HOOKS = (Measure.HOOK_CALLS, Measure.READS_BEFORE_HOOK, Measure.SAMPLES_BETWEEN_HOOKS)
_OF_CALLBACKS = (Measure.CALLBACK_CALLS, Measure.READS_BEFORE_CALLBACK)


def dataset_blocks(plan: Plan, access: Access) -> list[list[str]]:
    scenario = plan.scenario
    read = [*_before_the_read(plan, access), *_sample(plan, access)]
    if scenario.dataset.has_finally == "read":
        read = noted_block(*read)
    methods = scenario.probe.script(scenario.dataset, scenario.options, access.worker_number, read)
    head: list[str] = [f'kind = "{scenario.dataset.kind}"'] if access.through_adapter else []
    if any("self.note" in line for line in methods) or plan.measures(*_OF_CALLBACKS):
        head += block("def __init__(self):", "self.note = pathlib.Path(note.name)")
    head += _epoch_hook(scenario.dataset)
    head += [*_hook_methods(plan), *_PICKLING.get(scenario.dataset.pickling, ())]
    if scenario.options.custom in CALLBACKS or scenario.dataset.batched:
        notes = [_noted('f"+{os.getpid()}"')] if plan.measures(*_OF_CALLBACKS) else []
        fails = scenario.dataset.failing_hook == "callback"
        end = f'raise ValueError("{BAD_SAMPLE}")' if fails else "return argument"
        head += block("def callback(self, argument):", *notes, end)
    if scenario.dataset.cached:
        head.append("cache = {}")
    if plan.measures(Measure.FOREIGN_BATCHES):
        head += ["first = 0"]
    head += logging_of_hooks(plan, head)
    base = access.base_of(scenario.dataset.kind)
    numbers = [f"class Numbers{f'({base})' if base else ''}:", *indented([*head, *methods])]
    others = block("class Others(Numbers):", f"first = {scenario.dataset.length}")
    return [numbers, others] if plan.measures(Measure.FOREIGN_BATCHES) else [numbers]


def _epoch_hook(dataset: Dataset) -> list[str]:
    if not dataset.has_set_epoch:
        return []
    fields, body = ["epoch = 0"], ["self.epoch = epoch"]
    if dataset.shuffles == "in-set_epoch":
        fields.append(f"order = range({dataset.length})")
        body += block("if epoch:", f"self.order = random.sample(self.order, {dataset.length})")
    return [*fields, *block("def set_epoch(self, epoch):", *body)]


def _hook_methods(plan: Plan) -> list[str]:
    """The dataset's own, beside those of its kind."""
    dataset, lines = plan.scenario.dataset, []
    if dataset.open_file:
        lines += ["opened_by = os.getpid()  # It stands for an open file."]
        lines += block("def reopen(self):", "self.opened_by = os.getpid()")
    for hook in ("on_epoch_begin", "on_epoch_end") if dataset.hooks else ():
        body = "pass"
        if hook == dataset.failing_hook:
            body = f'raise ValueError("{BAD_SAMPLE}")'
        elif plan.measures(*_OF_HOOKS) and hook == plan.measured:
            body = _noted(f'"{hook}"')
        lines += block(f"def {hook}(self):", body)
    return lines


def _noted(value: str) -> str:
    return f'with self.note.open("a") as file: print({value}, file=file)'


def _among(samples: tuple[int, ...]) -> str:
    return f"i == {samples[0]}" if len(samples) == 1 else f"i in {samples}"


def _before_the_read(plan: Plan, access: Access) -> Iterator[str]:
    dataset = plan.scenario.dataset
    # The first reader that gets here leaves a note, which any process can see.
    is_first, leave_note = "not self.note.read_text()", "self.note.write_text(str(os.getpid()))"
    if plan.scenario.probe.is_indexed and not plan.target.built_in:
        yield from block(f"if i >= {dataset.length}:", "raise IndexError(i)")
    if dataset.shuffles == "in-set_epoch":
        yield "i = self.order[i]"
    held = tuple(step.sample for step in plan.holds if isinstance(step, steps.Hold))
    if plan.scenario.has(steps.KillWorker):
        yield from block(f"if {_among(held)}:", leave_note) if held else [leave_note]
    elif plan.measures(Measure.READS_TOO_FAR):
        yield from block(f"if i == {plan.too_far_ahead}:", leave_note)
    yield from _notes_of_a_read(plan)
    yield from logging_of_a_read(plan, access)
    yield from _held(plan, "start")
    yield from _beside_the_read(plan)
    if dataset.exiting and plan.in_processes:
        yield from block(f"if {_among(dataset.exiting)} and {is_first}:", leave_note, "os._exit(0)")
    if dataset.slow:
        yield from block(f"if {_among(dataset.slow)}:", f"time.sleep({dataset.slow_seconds:g})")
    if dataset.failing:
        fail = f"raise {_ERRORS[dataset.error]}"
        if isinstance(plan.predicate, AsRecorded):  # The record has the harness's own error.
            fail = f"raise failure({dataset.error!r}, i)"
        if isinstance(plan.predicate, Succeeds) and plan.predicate.after_one_failure:
            yield from block(f"if {_among(dataset.failing)} and {is_first}:", leave_note, fail)
        else:
            yield from block(f"if {_among(dataset.failing)}:", fail)


def _notes_of_a_read(plan: Plan) -> Iterator[str]:
    if plan.measures(Measure.READERS_OF_ONE_FILE):
        yield from block("if self.opened_by != os.getpid():", _noted("os.getpid()"))
    elif plan.measures(*_OF_HOOKS, Measure.READS):
        yield _noted("i")
    elif plan.measures(Measure.READING_PROCESSES, Measure.READS_BEFORE_CALLBACK):
        yield _noted("os.getpid()")
    elif plan.measures(Measure.FORKED_READERS):
        is_a_fork = 'if __name__ == "__main__":  # A new interpreter gives this file another name.'
        yield from block(is_a_fork, _noted("os.getpid()"))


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
    lines, text = _attachments(plan, access, text)
    yield from lines
    for wrapper, samples in (("Unpicklable", dataset.unpicklable), ("LateText", dataset.sent_late)):
        if samples:
            text = f"{wrapper}({text}) if {_among(samples)} else {text}"
    sample = _SAMPLES[dataset.structure].format(values=values, text=text)
    if dataset.extra != "nothing":
        sample = f'{sample[:-1]}, "extra": {dataset.source_of_extra}}}'
    yield f"return self.cache.setdefault(i, ({sample}))" if dataset.cached else f"return {sample}"


def _attachments(plan: Plan, access: Access, text: str) -> tuple[list[str], str]:
    """The lines of a read that make what the text carries, and the text with that attached."""
    dataset = plan.scenario.dataset
    size = max(2, dataset.array_bytes // 8)
    if dataset.attached == "nothing":
        return [], text
    if dataset.attached == "views":
        whole, one = (access.as_tensor(f"numpy.zeros({length})") for length in (size, 1))
        lines = [
            f"whole, one = {whole}, {one}",
            'expand = getattr(one, "expand", lambda shape: numpy.broadcast_to(one, shape))',
        ]
        views = f"whole=whole, part=whole[1:], expanded=expand([{size}])"
        return lines, f"Carrier({text}).holding({views})"
    is_read_only = dataset.attached == "read-only"
    array = f"numpy.frombuffer(bytes({8 * size}))" if is_read_only else f"numpy.zeros({size})"
    return [], f"Carrier({text}).holding(array={array})"


def _values(plan: Plan, access: Access) -> str:
    width = plan.scenario.dataset.array_bytes // 8
    if plan.holding == INDEX:
        number = "self.first + i" if plan.measures(Measure.FOREIGN_BATCHES) else "i"
    elif plan.holding == EPOCH:
        number = "self.epoch"
    else:  # The number is small enough for a float32 to hold it.
        number = f"int({_DRAWS.get(plan.holding, access.draw)} * 2**24)"
    if "numpy" not in plan.capabilities.frameworks:
        return f'array.array("q", [{number}])' + (f" * {width}" if width > 1 else "")
    return f"numpy.full({width}, {number})" if width > 1 else f"numpy.array([{number}])"


def _transform(plan: Plan, access: Access) -> list[str]:
    call = access.transform or block("if exiting.is_set():", 'raise RuntimeError("too late")')
    if not plan.measures(Measure.LATE_TRANSFORMS):
        return call
    say = f'print("{BUG}a transform ran after an exit hook", file=sys.stderr, flush=True)'
    if not access.transform:
        return block("if exiting.is_set():", say, "os._exit(1)")
    return [*block("try:", *call), *block("except Exception:", say, "os._exit(1)")]
