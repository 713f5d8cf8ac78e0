"""The `loaderguard` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import contextlib
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Iterator, Sequence

from .. import __version__
from ..engine import interruption

_COMMANDS = {
    **{name: name for name in ("check", "fuzz", "init", "audit", "watch")},
    **{name: name for name in ("replay", "report", "compare", "explain")},
    "list": "listing",
}
"""The module of each."""


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # A watched job must inherit the environment and the signals as they were.
    starts_a_job = list(words[:1]) == ["watch"] or bool(_split(words)[1])
    if argv is None and sys.getfilesystemencoding() == "ascii" and not starts_a_job:
        # A path that is not ASCII would have surrogates, which xdist cannot send to its workers.
        python = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, python, {**os.environ, "PYTHONUTF8": "1"})
    if not starts_a_job:
        interruption.install()
    arguments = argparse.Namespace()
    try:
        # Until the arguments are known, no report can be written.
        with interruption.postponed(), _no_collections():
            _parse(words, arguments)
        return int(arguments.run(arguments))
    except (Exception, KeyboardInterrupt) as error:
        return _end_early(arguments, error)


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """What the imports make lives until the exit, so the collector need never walk it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _split(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """`audit` has an optional argument of its own, so argparse cannot find its command."""
    if list(words[:1]) != ["audit"] or "--" not in words:
        return words, ()
    return words[: words.index("--")], words[words.index("--") + 1 :]


def _parse(words: Sequence[str], arguments: argparse.Namespace) -> None:
    # The imports are here, so that Ctrl-C during the import gives no traceback either.
    from .streams import prepare_streams

    prepare_streams()
    parser = argparse.ArgumentParser(
        prog="loaderguard",
        description="Finds hangs, spins, stale batches, leaks and exit errors in data loaders.",
        epilog="Exit status: 0 nothing found, 1 findings, 2 bad usage or a target that cannot be "
        "loaded, 3 inconclusive or nothing ran.",
    )
    parser.add_argument("--version", action="version", version=f"loaderguard {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # Only the command that is asked for is imported, as the imports are most of what `watch` costs.
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f".{_COMMANDS[name]}", __package__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    words, arguments.command = _split(words)
    parser.parse_args(words, arguments)


def _end_early(arguments: argparse.Namespace, error: BaseException) -> int:
    from ..core.errors import UsageError
    from ..engine.report_files import DestinationError, ReportFiles, status_after
    from ..render.text import escape
    from .arguments import report_paths

    interruption.begin_saving()
    if not isinstance(error, DestinationError):
        target = getattr(arguments, "target", None) or ""
        ReportFiles.write_early_end(report_paths(arguments), target, error)
    if isinstance(error, KeyboardInterrupt):
        message = "\nloaderguard: interrupted"
    elif isinstance(error, UsageError):
        message = f"loaderguard: {error}"
    elif isinstance(error, OSError) and error.filename:
        message = f"loaderguard: {error.filename}: {error.strerror}"
    else:
        message = "".join(traceback.format_exception(error)) + "loaderguard: this is our own bug"
    print(escape(message), file=sys.stderr)
    return status_after(error)
