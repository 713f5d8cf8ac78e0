"""The `loaderguard` command."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence

from . import __version__


def main(argv: Sequence[str] | None = None) -> int:
    # In a background job SIGINT arrives ignored. A CI system cancels with SIGTERM.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a target's text, in any locale
    try:
        return _run(argv)
    except KeyboardInterrupt:
        print("\nloaderguard: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def _run(argv: Sequence[str] | None) -> int:
    # Imported here, so that Ctrl-C during the import gives no traceback either.
    from .commands import check, compare, fuzz, listing, replay
    from .explain import harmless
    from .status import Status, UsageError
    from .targets import TargetError

    parser = argparse.ArgumentParser(
        prog="loaderguard",
        description="Finds hangs, spins, stale batches, leaks and exit errors in data loaders.",
        epilog="Exit status: 0 nothing found, 1 findings, 2 bad usage or a target that cannot be "
        "loaded, 3 inconclusive or nothing ran.",
    )
    parser.add_argument("--version", action="version", version=f"loaderguard {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in {
        "check": check,
        "fuzz": fuzz,
        "replay": replay,
        "compare": compare,
        "list": listing,
    }.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except (TargetError, UsageError) as error:
        print(f"loaderguard: {harmless(str(error))}", file=sys.stderr)
    except OSError as error:
        if error.filename is None:
            raise
        print(harmless(f"loaderguard: {error.filename}: {error.strerror}"), file=sys.stderr)
    return Status.BAD_USAGE
