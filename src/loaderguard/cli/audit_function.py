"""`audit FILE.py:NAME`, which prints as `check` does, since no job writes beside it."""

import argparse

from ..engine.audit_function import FunctionAudit
from ..engine.report_files import ReportFiles
from ..files.report import Report
from ..judge.audit.experiments import Limits
from ..render.bugs import headline_of
from ..render.loaders import summary_lines, topic_lines
from ..targets import resolve
from .arguments import report_paths, source_of
from .console import console, print_bugs
from .printer import Printer


def audit_the_function(arguments: argparse.Namespace) -> int:
    target = resolve(arguments.target, python=arguments.python)
    reports = ReportFiles(report_paths(arguments), source_of(target))
    given = {name: getattr(arguments, name) for name in Limits.__dataclass_fields__}
    limits = Limits(**{name: value for name, value in given.items() if value is not None})
    budget = f"up to {limits.batches} batches an epoch, and about {limits.seconds:g} s of reading"
    console().print(f"Auditing {target.name}: {budget}")
    return FunctionAudit(target, limits, reports, _FunctionPrinter()).run()


class _FunctionPrinter(Printer):
    def _print_summary(self, report: Report) -> None:
        print_bugs(self._out, report.bugs)
        for line in (*summary_lines(report), "", *topic_lines(report)):
            self._out.print(line)
        self._out.print(f"\n{headline_of(report)} in {self._seconds:.1f} s", style="bold")
