"""The `loaderguard` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from .. import __version__

_COMMANDS = {
    **{name: name for name in ("check", "fuzz", "init", "audit", "watch")},
    **{name: name for name in ("replay", "report", "compare")},
    "list": "listing",
}
"""The module of each."""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.getfilesystemencoding() == "ascii":
        # A path that is not ASCII would have surrogates, which xdist cannot send to its workers.
        python = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, python, {**os.environ, "PYTHONUTF8": "1"})
    # In a background job SIGINT arrives ignored. A CI system cancels with SIGTERM.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        return _run(argv)
    except KeyboardInterrupt:
        print("\nloaderguard: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def _run(argv: Sequence[str] | None) -> int:
    # The imports are here, so that Ctrl-C during the import gives no traceback either.
    from ..core.errors import UsageError
    from ..judge.status import Status
    from ..render.text import escape
    from .console import prepare_stdout

    prepare_stdout()
    parser = argparse.ArgumentParser(
        prog="loaderguard",
        description="Finds hangs, spins, stale batches, leaks and exit errors in data loaders.",
        epilog="Exit status: 0 nothing found, 1 findings, 2 bad usage or a target that cannot be "
        "loaded, 3 inconclusive or nothing ran.",
    )
    parser.add_argument("--version", action="version", version=f"loaderguard {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    words = sys.argv[1:] if argv is None else argv
    # Only the command that is asked for is imported, as the imports are most of what `watch` costs.
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f".{_COMMANDS[name]}", __package__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except UsageError as error:
        print(f"loaderguard: {escape(str(error))}", file=sys.stderr)
    except OSError as error:
        if error.filename is None:
            raise
        print(escape(f"loaderguard: {error.filename}: {error.strerror}"), file=sys.stderr)
    return Status.BAD_USAGE
