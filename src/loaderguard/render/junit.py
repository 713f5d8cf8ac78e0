"""JUnit XML. Whatever checked nothing, or is known to fail, is skipped with its reason."""

from xml.etree import ElementTree

from ..files.report import Report
from ..findings import Result, Verdict
from .text import escape, explain

_TAGS = {
    Verdict.FAIL: "failure",
    Verdict.INCONCLUSIVE: "error",
    Verdict.KNOWN: "skipped",
    Verdict.UNSUPPORTED: "skipped",
}


def as_junit(report: Report) -> str:
    tags = [_TAGS.get(result.verdict) for result in report.results]
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root,
        "testsuite",
        name=escape(f"loaderguard {report.target}"),
        tests=str(len(tags)),
        failures=str(tags.count("failure")),
        errors=str(tags.count("error")),
        skipped=str(tags.count("skipped")),
        time=f"{sum(result.seconds for result in report.results):.3f}",
    )
    properties = ElementTree.SubElement(suite, "properties")
    for name, version in report.versions.items():
        ElementTree.SubElement(properties, "property", name=escape(name), value=escape(version))
    suite.extend([_case(result) for result in report.results])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _case(result: Result) -> ElementTree.Element:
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
        failure.text = explain(result)
    elif tag := _TAGS.get(result.verdict):
        ElementTree.SubElement(case, tag, message=escape(f"{result.verdict}: {result.reason}"))
    return case
