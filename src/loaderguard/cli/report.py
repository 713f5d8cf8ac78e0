"""Render a report that --json saved. No target is needed, and nothing is played."""

import argparse
from pathlib import Path

from ..files.report import Report
from ..findings import Verdict
from ..judge.status import Status
from ..render.text import escape
from .console import console, print_failure, print_report
from .report_files import ReportFiles, add_report_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="REPORT.json", type=Path)
    add_report_arguments(parser, leaving_out="json")


def run(arguments: argparse.Namespace) -> Status:
    files = ReportFiles(arguments, {"the report that it reads": arguments.file})
    report = Report.load(arguments.file)
    files.write(report)
    if not files.paths:
        out = console()
        versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
        for line in (f"{report.target} ({versions})", *report.remarks):
            out.print(escape(line))
        for entry in report.with_verdict(Verdict.FAIL):
            print_failure(out, entry.result, entry.again)
        print_report(out, report)
    return Status.CLEAN
