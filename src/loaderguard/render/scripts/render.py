"""Fills the script's templates."""

import functools
import re
import textwrap
from pathlib import Path

import jinja2

from ... import steps
from ...datasets.spec import FAILURE_MESSAGE
from ...findings import Finding, Kind, Result, Rule
from ...judge.capabilities import Capabilities
from ...judge.expectation import expectation
from ...judge.history import PassedOutputLimit, Resource
from ...targets import Target
from .access import Access, embedded
from .program import Program

_STANDARD_MODULES = [
    *("array", "atexit", "collections", "contextlib", "ctypes", "faulthandler", "gc", "glob"),
    *("importlib", "multiprocessing", "operator", "os", "pickle", "random", "signal", "subprocess"),
    *("sys", "tempfile", "threading", "time", "traceback"),
]


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("script.py.jinja")


def render_script(result: Result, target: Target, capabilities: Capabilities) -> str:
    """The script for the result's first finding."""
    finding = result.findings[0]
    scenario, access = capabilities.fitted(result.scenario), Access(target, capabilities)
    dataset, workers, ending = scenario.dataset, scenario.options.num_workers, scenario.program[-1]
    assert isinstance(ending, steps.Exit)
    disturbed = (
        scenario.has(steps.KillWorker, steps.Signal) and finding.rule is not Rule.DIES_OF_SIGTERM
    )
    splits = access.through_adapter or access.recipe.iterable_base
    source = _template().render(
        about=_about(finding, result, capabilities),
        access=access,
        body=textwrap.indent(
            "\n".join(Program(scenario, finding, capabilities, access).lines()), " " * 4
        ),
        steps=steps,
        scenario=scenario,
        dataset=dataset,
        finding=finding,
        kind=finding.kind,
        rule=finding.rule,
        contract=capabilities.contract,
        expected=expectation(scenario, capabilities),
        shares=[dataset.share_of(n, workers) for n in range(max(1, workers))] if splits else None,
        checks_data=finding.kind is Kind.WRONG_DATA and finding.rule is not Rule.DRAWS,
        has_faults=bool(dataset.failing or dataset.unpicklable or dataset.exiting) or disturbed,
        has_numpy="numpy" in capabilities.frameworks,
        stand_in=dataset.needs_mode and not access.through_adapter and not access.recipe.transform,
        late_text=embedded("subject/late_sending.py") if dataset.sent_late else None,
        counts_memory=Resource.MEMORY in finding.about,
        counts_shared_files=Resource.SHARED_FILES in finding.about,
        error_type=_error_type(finding),
        failure_message=FAILURE_MESSAGE,
        status=ending.status,
        cap_mib=PassedOutputLimit.LIMIT_MIB if finding.rule is Rule.FLOOD else target.memory_cap,
    )
    used = [
        name
        for name in _STANDARD_MODULES
        if re.search(rf"(?<![\w./]){name}\.\w", source) and f"\nimport {name}\n" not in source
    ]
    return source.replace("\nIMPORTS\n", "".join(f"\nimport {name}" for name in used) + "\n", 1)


def _error_type(finding: Finding) -> str | None:
    """The type of the error that the program is expected to die of."""
    if finding.kind is not Kind.WRONG_ERROR or not finding.stacks:
        return None
    return (finding.received or "").partition(":")[0].rpartition(".")[2]


def _about(finding: Finding, result: Result, capabilities: Capabilities) -> str:
    versions = {"Python": capabilities.python, **capabilities.frameworks}
    texts = (("expected", finding.expected), ("received", finding.received))
    lines = [
        f"{finding.kind} at '{result.scenario.program[finding.step]}': {finding.message}",
        *(f"{label}: {text}" for label, text in texts if text),
        "seen with " + ", ".join(f"{name} {version}" for name, version in versions.items()),
    ]
    return "\n".join(map(_comment, lines))


def _comment(text: str) -> str:
    """The text is escaped and put in comments, so that nothing a target said can become code."""
    escaped = text.encode("ascii", "backslashreplace").decode()
    printable = "".join(each if each.isprintable() else " " for each in escaped)
    return textwrap.fill(printable, 96, initial_indent="# ", subsequent_indent="#   ")
