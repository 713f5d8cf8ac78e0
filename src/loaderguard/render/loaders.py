"""What an audit says of each loader, in words."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.wording import counted
from ..files.report import Report
from ..findings import Verdict
from ..judge.audit.job import Role
from ..judge.audit.summary import LoaderSummary
from .bugs import as_text
from .text import escape

_RANKS_LISTED = 4
_MOST_LOADERS = 12
_ROLES = {Role.PEEK: "only peeked at", Role.UNKNOWN: "read with no update of a model"}
_VERDICT_WORDS = {
    Verdict.PASS: "pass",
    Verdict.FAIL: "fail",
    Verdict.INCONCLUSIVE: "in part",
    Verdict.UNSUPPORTED: "not checked",
}


def name_of(loader: LoaderSummary) -> str:
    place = f" ({loader.built_at})" if loader.built_at else ""
    return f"{loader.dataset}{place}"


def role_of(loader: LoaderSummary) -> str:
    return _ROLES.get(loader.role, loader.role.value)


def facts_of(loader: LoaderSummary) -> list[str]:
    about = "about " if loader.is_estimate else ""
    return [
        f"{counted(loader.epochs, 'epoch')} with {counted(loader.workers, 'worker')}",
        f"{counted(loader.samples, 'sample')} an epoch, {about}{loader.distinct_samples:,} "
        "distinct",
        _batches_of(loader),
        f"waited for {loader.waiting:.0%} of the time",
    ]


def _batches_of(loader: LoaderSummary) -> str:
    counts = loader.batches_by_rank
    fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
    if len(counts) <= 1:
        return f"{counted(most, 'batch')} in all"
    if fewest == most:
        return f"{counted(most, 'batch')} on each of {len(counts):,} ranks"
    if len(counts) > _RANKS_LISTED:
        return f"{fewest:,} to {most:,} batches on each of {len(counts):,} ranks"
    return "batches by rank: " + ", ".join(f"{rank}: {count:,}" for rank, count in counts.items())


def summary_lines(report: Report) -> Iterator[str]:
    """The notes, the loaders and what was not checked. The bugs are printed apart."""
    for note in report.notes:
        yield ""
        yield escape(f"Note, if it is not meant: {note.title}")
        yield textwrap.indent(as_text(note), "  ")
    loaders = report.loaders
    for loader in loaders[:_MOST_LOADERS]:
        yield ""
        yield escape(f"{name_of(loader)}: {role_of(loader)}")
        yield f"  {'; '.join(facts_of(loader))}"
        for line in loader.slowest_lines:
            yield escape(f"  {line.share:4.0%} of the reading: {line.place}: {line.place.source}")
    if len(loaders) > _MOST_LOADERS:
        yield f"\nand {counted(len(loaders) - _MOST_LOADERS, 'more loader')}"
    if report.unchecked:
        yield "\nNot checked:"
        yield from (textwrap.indent(escape(reason), "  ") for reason in report.unchecked)


def topic_lines(report: Report) -> Iterator[str]:
    checks = report.extra["checks"]
    width = max(len(check["topic"]) for check in checks)
    for check in checks:
        verdict, reasons = _VERDICT_WORDS[Verdict(check["verdict"])], "; ".join(check["doubts"])
        yield f"{check['topic']:<{width}}  {verdict:<11}  {reasons}".rstrip()


def tally_of_topics(checks: Sequence[Mapping[str, Any]]) -> str:
    verdicts = [check["verdict"] for check in checks]
    counts = {word: verdicts.count(verdict) for verdict, word in _VERDICT_WORDS.items()}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)
