"""JUnit XML. Whatever checked nothing, or is known to fail, is skipped with its reason."""

from dataclasses import replace
from xml.etree import ElementTree

from ..files.bug import Bug
from ..files.report import Report
from ..files.sweep_count import SweepCount
from ..findings import Kind, Result, Verdict
from .bugs import as_text, headline_of
from .text import escape, explain

_TAGS = {
    Verdict.FAIL: "failure",
    Verdict.INCONCLUSIVE: "error",
    Verdict.KNOWN: "skipped",
    Verdict.UNSUPPORTED: "skipped",
}


def as_junit(report: Report) -> str:
    shown_by: dict[str, list[Bug]] = {}
    for bug in report.bugs:
        for scenario in bug.scenarios:
            shown_by.setdefault(scenario, []).append(bug)
    below = f"its bugs are below --fail-on {report.fail_on}"
    results = (
        replace(result, verdict=Verdict.KNOWN, reason=below)
        if result.id in report.tolerated
        else result
        for result in report.results
    )
    cases = [_case(result, shown_by.get(result.id, [])) for result in results]
    cases += map(_sweep_case, report.sweeps)
    apart = [bug for bug in report.new_bugs if bug.kind is Kind.CHANGED or not cases]
    cases = [*cases, *map(_bug_case, apart)] or [_whole_run(report)]
    if report.exit_status and all(case.find("failure") is None for case in cases):
        cases.append(_status_case(report))
    tags = [child.tag for case in cases for child in case]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=escape(f"loaderguard {report.target}"),
        tests=str(len(cases)),
        failures=str(tags.count("failure")),
        errors=str(tags.count("error")),
        skipped=str(tags.count("skipped")),
        time=f"{sum(result.seconds for result in report.results):.3f}",
    )
    properties = ElementTree.SubElement(suite, "properties")
    for name, version in report.versions.items():
        ElementTree.SubElement(properties, "property", name=escape(name), value=escape(version))
    suite.extend(cases)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _sweep_case(sweep: SweepCount) -> ElementTree.Element:
    """This stands for the cases that are only counted. One that fails has an element of its own."""
    case = ElementTree.Element(
        "testcase", classname=escape(sweep.name), name="counted", time=f"{sweep.seconds:.3f}"
    )
    if sweep.verdict is not Verdict.PASS:
        ElementTree.SubElement(case, "skipped", message=escape(sweep.detail))
    return case


def _whole_run(report: Report) -> ElementTree.Element:
    """A campaign that found nothing has no result, and Jenkins rejects a file with no test case."""
    case = ElementTree.Element("testcase", classname="loaderguard", name=escape(report.headline))
    if not report.extra.get("scenarios") and "summary" not in report.extra:
        ElementTree.SubElement(case, "skipped", message="no scenario was run")
    return case


def _status_case(report: Report) -> ElementTree.Element:
    """A CI system that reads only this file must not show a failed run as green."""
    case = ElementTree.Element("testcase", classname="loaderguard", name="exit status")
    message = f"exit status {report.exit_status}: {headline_of(report)}"
    failure = ElementTree.SubElement(case, "failure", type="exit-status", message=escape(message))
    failure.text = escape("\n".join(report.remarks))
    return case


def _bug_case(bug: Bug) -> ElementTree.Element:
    """A report on the user's own job has bugs and no scenario, and a change fails no scenario."""
    case = ElementTree.Element("testcase", classname="loaderguard", name=escape(bug.id))
    failure = ElementTree.SubElement(case, "failure", type=bug.kind.value)
    failure.set("message", escape(bug.title))
    failure.text = as_text(bug)
    return case


def _case(result: Result, bugs: list[Bug]) -> ElementTree.Element:
    case = ElementTree.Element(
        "testcase",
        classname=escape(result.regression),
        name=escape(result.scenario.name),
        time=f"{result.seconds:.3f}",
    )
    if result.verdict is Verdict.FAIL:
        first = result.findings[0]
        failure = ElementTree.SubElement(case, "failure", type=first.kind.value)
        failure.set("message", escape(first.message))
        named = "".join(escape(f"bug {bug.id}: {bug.title} ({bug.severity})\n") for bug in bugs)
        failure.text = named + explain(result)
    elif tag := _TAGS.get(result.verdict):
        ElementTree.SubElement(case, tag, message=escape(f"{result.verdict}: {result.reason}"))
    return case
