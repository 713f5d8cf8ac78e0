"""What several commands print."""

import sys
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from ..core.severity import Severity
from ..core.wording import counted
from ..engine.events import Started
from ..files.bug import Bug
from ..files.report import Report, Row
from ..findings import Result, Verdict
from ..judge.features import remarks_on
from ..regression import Family, catalogue
from ..render.bugs import as_text, heading_of, headline_of
from ..render.loaders import summary_lines
from ..render.text import escape, explain

_STYLES = {Verdict.PASS: "green", Verdict.FAIL: "bold red", Verdict.INCONCLUSIVE: "yellow"}


class _EscapingConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(escape(text), **options)


def console(*, stderr: bool = False) -> Console:
    """A console that escapes all it prints, and never wraps, so that a path stays whole."""
    file = sys.stderr if stderr else sys.stdout
    return _EscapingConsole(file=file, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_heading(out: Console, form: str, started: Started) -> None:
    """`form` has a {} for the target."""
    target, capabilities = started.target, started.capabilities
    versions = [
        f"Python {capabilities.python}",
        *(f"{name} {version}" for name, version in capabilities.frameworks.items()),
        *(f"{name} from {folder}" for name, folder in capabilities.not_installed.items()),
    ]
    like = f" like {target.like}" if target.like else ""
    like += ", as it is a subclass" if capabilities.base else ""
    habits = [
        "it is driven by async for" if capabilities.is_asynchronous else None,
        "epochs start with reset()" if capabilities.resets in ("later", "always") else None,
        "it is one-shot, so each epoch has a new one" if capabilities.resets == "anew" else None,
        "it splits the stream itself" if capabilities.splitter == "loader" else None,
        capabilities.caveats,
    ]
    about = "; ".join([", ".join(versions), *filter(None, habits)])
    out.print(form.format(f"{target.name}{like} ({about})"))
    missing = started.missing_features
    print_remarks(out, remarks_on(target.like, capabilities.lost, missing, capabilities.hints))


def print_remarks(out: Console, remarks: Iterable[str]) -> None:
    for remark in remarks:
        out.print(escape(remark), style="yellow")


def print_failure(out: Console, result: Result, again: str | None) -> None:
    out.print(escape(f"\nFAIL {result.id}"), style=_STYLES[result.verdict])
    command = escape(f"\n\nagain: {again}") if again else ""
    out.print(textwrap.indent(explain(result) + command, "  "))


def print_bug(out: Console, label: str, bug: Bug) -> None:
    out.print(escape(f"\n{label}, {bug.kind}: {bug.title}"), style="bold red", end="")
    out.print(escape(f" [{heading_of(bug)}]"))
    out.print(textwrap.indent(as_text(bug), "  "))


def print_bugs(
    out: Console, bugs: Sequence[Bug], in_full: Collection[str] = (), *, verbose: bool = False
) -> None:
    """A low bug gets one line unless `verbose`, and a known one unless it is among `in_full`."""
    new = list(enumerate((bug for bug in bugs if bug.known is None), 1))
    low = [(n, bug) for n, bug in new if bug.severity is Severity.LOW and not verbose]
    for number, bug in new:
        if (number, bug) not in low:
            print_bug(out, f"BUG {number}", bug)
    if low:
        out.print("\nOf low severity (-v prints these in full):")
    for number, bug in low:
        out.print(escape(f"BUG {number}, {bug.kind}: {bug.title} [{heading_of(bug)}]"))
    if known := [bug for bug in bugs if bug.known is not None]:
        out.print("\nKnown:")
    for bug in known:
        reason = str(bug.known).removesuffix(f": {bug.title}")
        line = f"{bug.title} [{heading_of(bug)}]: {reason}"
        out.print(escape(f"  {' '.join(line.split())}"))
        if bug.id in in_full:
            out.print(textwrap.indent(as_text(bug), "    "), end="\n\n")


def print_report(
    out: Console,
    report: Report,
    *,
    verbose: bool = False,
    seconds: float | None = None,
    in_full: Collection[str] = (),
) -> None:
    for entry in report.with_verdict(Verdict.FAIL) if verbose else []:
        print_failure(out, entry.result, entry.again)
    print_bugs(out, report.bugs, in_full, verbose=verbose)
    for gone in report.extra.get("gone", ()):
        out.print(escape(f"\nGone: {gone['title']} [{gone['bug']}]"), style="green")
        out.print(escape(f"  Its entry would excuse its return. Retire it:\n  {gone['retire']}"))
    for line in summary_lines(report):
        out.print(line)
    out.print()
    results, rows = report.results, report.rows if verbose else _by_family(report.rows)
    width = max((len(row.name) for row in rows), default=0)
    for row in rows:
        line = f"{row.name:<{width}}  {row.verdict:<12}  {row.detail}"
        out.print(escape(line), style=_STYLES.get(row.verdict))
    _print_masked(out, report.masked)
    unsupported = (result for result in results if result.verdict is Verdict.UNSUPPORTED)
    reasons = Counter(result.reason for result in unsupported if result.id not in report.masked)
    if reasons:
        out.print("\nUnsupported, so not checked:")
    for reason, count in reasons.most_common():
        out.print(escape(f"  {count:3}  {reason}"))
    for result in results:
        if result.verdict is Verdict.INCONCLUSIVE:
            out.print(escape(f"\nInconclusive: {result.id}: {result.reason}"))
    took = "" if seconds is None else f" in {seconds:.1f} s"
    out.print(f"\n{escape(headline_of(report))}{took}", style="bold")


def _print_masked(out: Console, masked: Mapping[str, str]) -> None:
    for bug in dict.fromkeys(masked.values()):
        names = Counter(name.partition("/")[0] for name in masked if masked[name] == bug)
        out.print(f"\nNot checked, as {bug} is in the way ({counted(names.total(), 'scenario')}):")
        out.print(textwrap.fill(", ".join(names), 100, initial_indent="  ", subsequent_indent="  "))


def _by_family(rows: Sequence[Row]) -> Sequence[Row]:
    swept, rows = [row for row in rows if row.sweep], [row for row in rows if not row.sweep]
    if len(rows) <= len(Family):
        return [*rows, *swept]
    families = {regression.name: regression.family.value for regression in catalogue()}
    grouped: dict[str, list[Result]] = {}
    for row in rows:
        grouped.setdefault(families.get(row.name, row.name), []).extend(row.results)
    return [*(Row(name, results) for name, results in grouped.items()), *swept]
