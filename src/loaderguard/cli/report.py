"""Render a report that --json saved. No target is needed, and nothing is played."""

import argparse
from pathlib import Path

from ..engine.report_files import ReportFiles
from ..files.report import Report
from ..judge.status import Status
from ..render.text import escape
from ..triage.bugs import with_bugs
from .arguments import (
    add_report_arguments,
    add_verbose_argument,
    report_paths,
)
from .console import console, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="REPORT.json", type=Path)
    add_report_arguments(parser, leaving_out="json")
    add_verbose_argument(parser)


def run(arguments: argparse.Namespace) -> Status:
    files = ReportFiles(report_paths(arguments), {"the report that it reads": arguments.file})
    report = with_bugs(Report.load(arguments.file))
    files.write(report, report.exit_status)
    if not files.paths:
        out = console()
        versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
        for line in (f"{report.target} ({versions})", *report.remarks):
            out.print(escape(line))
        print_report(out, report, verbose=arguments.verbose)
    return Status.CLEAN
