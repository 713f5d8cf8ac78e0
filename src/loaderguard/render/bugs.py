"""What is said about a bug. The terminal, the page and Markdown each lay it out."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping

from .. import steps
from ..core.fields import non_defaults
from ..core.severity import Severity
from ..core.wording import counted
from ..files.bug import Bug
from ..files.report import Report
from ..judge.conditions import as_one_phrase
from ..scenario import Scenario
from .stacks import in_brief
from .text import escape

_WIDTH, _LABEL = 100, 11
_PRINTED_LINES = 4
_OUR_FRAME = re.compile(
    r'  File ".*/loaderguard/(?:subject|protocol|datasets|targets)/(?!stdlib_).*\n(?:    .*\n)*'
)
_OF_SCRIPTS = {
    True: "tried, and it shows the bug",
    False: "tried, and it did NOT show the bug",
    None: "not tried",
}


def headline_of(report: Report) -> str:
    """Such as "3 bugs (1 high, 2 low; 2 inherited), and 1 known: 200 pass, 9 fail, 4 known"."""
    new = report.new_bugs
    inherited, known = sum(bug.inherited for bug in new), len(report.bugs) - len(new)
    lacks = len(report.extra.get("missing_features", ()))
    lost = f"{counted(lacks, 'lost feature')}; " if lacks else ""
    start = f"interrupted; {lost}" if report.interrupted else lost
    if not report.bugs:
        return start + report.headline
    count = counted(len(new), "bug") if new else "no new bug"
    if new:
        levels = Counter(bug.severity for bug in new)
        by_severity = ", ".join(f"{levels[level]} {level}" for level in Severity if levels[level])
        count += f" ({by_severity}; {inherited} inherited)" if inherited else f" ({by_severity})"
    if known:
        count += f", and {known} known"
    return f"{start}{count}; {report.headline}"


def is_link(text: str) -> bool:
    """A saved report may hold any text in a link's place."""
    return bool(re.fullmatch(r"https://[\w./#?=%-]+", text))


def with_title(bug: Bug) -> str:
    title = escape(f"{bug.kind}: {bug.title} [{heading_of(bug)}]")
    body = as_text(bug) if bug.known is None else escape(f"in the baseline: {bug.known}")
    return f"{title}\n{textwrap.indent(body, '  ')}"


def as_text(bug: Bug) -> str:
    """All but the title."""
    lines = []
    for label, text, is_prose in _facts(bug):
        if not text:
            continue
        parts = (
            textwrap.wrap(text, _WIDTH, break_on_hyphens=False) if is_prose else text.split("\n")
        )
        lines += [f"{label if not n else '':<{_LABEL}}{part}" for n, part in enumerate(parts)]
    return escape("\n".join(lines))


def _facts(bug: Bug) -> Iterator[tuple[str, str | None, bool]]:
    """Each has a label, its text if the bug has any, and whether that may be wrapped."""
    finding = bug.finding
    if bug.scenario:
        yield "steps", "; ".join(steps_of(bug)), True
        yield "options", setting_of(bug.scenario), True
    if bug.needs:
        yield "needs", needs_of(bug).removeprefix("with "), True
    for label, text in expected_and_got(bug).items():
        yield label, text if not bug.scenario else text.partition("\n")[0][:300], bool(bug.scenario)
    if finding.output:
        lines = [
            line for line in _OUR_FRAME.sub("", finding.output).split("\n") if line.strip(" ^~")
        ]
        yield "printed", "\n".join(line[:200] for line in lines[-_PRINTED_LINES:]), False
    if finding.live_stacks:
        most = max(2, bug.scenario.options.world_size) if bug.scenario else len(finding.stacks)
        yield "where", "\n".join(in_brief(finding.stacks, most)), False
    elif bug.producer:
        yield "where", f"batches are handed over at {bug.producer}", False
    yield "cause", bug.cause, True
    yield from (("note", remark, True) for remark in bug.remarks)
    yield "by design?", bug.flag and f"Then say so with {bug.flag}", False
    yield "fix", bug.advice, True
    yield "similar to", bug.report and f"{bug.resembles}\n{bug.report}", False
    yield "reference", bug.remedy, True
    yield "rule", finding.rule and f"loaderguard explain {finding.rule}", False
    yield "script", bug.script and f"{bug.script} ({about_script(bug)})", False
    yield "replay", bug.again, False


def heading_of(bug: Bug) -> str:
    """What follows the title."""
    count = len(bug.scenarios)
    parts = [
        bug.id,
        counted(count, "scenario") if count else "",
        bug.severity,
        f"inherited from {bug.inherited_from or 'its framework'}" if bug.inherited else "",
    ]
    return ", ".join(filter(None, parts))


def about_script(bug: Bug) -> str:
    return _OF_SCRIPTS[bug.script_shows]


def needs_of(bug: Bug) -> str:
    return as_one_phrase(bug.needs)


def expected_and_got(bug: Bug) -> Mapping[str, str]:
    finding = bug.finding
    if finding.expected and finding.received:
        return {"expected": finding.expected, "got": finding.received}
    return {"got": finding.summary or finding.message}


def steps_of(bug: Bug) -> list[str]:
    """The steps up to the one that fails. A leak check's are given once."""
    assert bug.scenario is not None
    program = bug.scenario.program
    if steps.Census() in program[: bug.finding.step + 1]:
        round_ = program[: program.index(steps.Census())]
        once = dict.fromkeys(map(str, round_ if bug.scenario.leak_check else round_[1:]))
        return [*once, "do that again and again"]
    return [str(step) for step in program[1 : bug.finding.step + 1]] or [str(program[0])]


def setting_of(scenario: Scenario) -> str:
    dataset = non_defaults(scenario.dataset)
    kind = "" if dataset.pop("kind", None) is None else f" ({scenario.dataset.kind})"
    dataset.pop("length", None)
    options = ", ".join(f"{name}={value!r}" for name, value in scenario.options.arguments().items())
    options += "".join(f", {name}={value}" for name, value in scenario.own_options.items())
    traits = "".join(f", {name}={value!r}" for name, value in dataset.items())
    return f"{options}; {counted(scenario.dataset.length, 'sample')}{kind}{traits}"
