"""Render a report that --json saved, or judge the records that `audit --records` kept."""

import argparse
from pathlib import Path

from ..core.errors import UsageError
from ..engine.audit import judge_folder
from ..engine.report_files import ReportFiles
from ..files.report import Report
from ..judge.status import Status
from ..render.text import escape
from ..triage.bugs import with_bugs
from .arguments import add_report_arguments, add_verbose_argument, report_paths
from .console import console, print_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="REPORT.json|DIR", type=Path)
    parser.add_argument(
        "--after", metavar="REPORT.json", type=Path, help="the job in DIR resumed that report's"
    )
    add_report_arguments(parser)
    add_verbose_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    files = ReportFiles(report_paths(arguments), {"the report that it reads": arguments.file})
    if arguments.file.is_dir():
        report, status = judge_folder(arguments.file, arguments.after)
        files.write(report, status)
    elif arguments.after:
        raise UsageError("--after is only for a folder of records")
    else:
        report, status = with_bugs(Report.load(arguments.file)), Status.CLEAN
        files.write(report, report.exit_status)
    if arguments.file.is_dir() or not files.paths:
        out = console()
        versions = ", ".join(f"{name} {version}" for name, version in report.versions.items())
        for line in (f"{report.target} ({versions})", *report.remarks):
            out.print(escape(line))
        print_report(out, report, verbose=arguments.verbose)
    return status
