"""Programs that say which signals and input they got. `python signalled.py NAME [MOVE]` runs one.

MOVE names a function of `os`, such as `setpgrp`, that the program calls first.
"""

import contextlib
import json
import os
import signal
import sys

FENCE = signal.SIGRTMAX


def lists_signals():
    """At each fence, prints the signals since the last."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print(os.getpid(), flush=True)
    while True:
        got = iter(lambda: int(signal.sigwait(signal.valid_signals())), FENCE)
        print(json.dumps(sorted(got)), flush=True)


def describes_its_start():
    with open("/proc/self/status") as status:
        masks = [line for line in status if line.startswith(("SigBlk", "SigIgn"))]
    with open("/proc/self/environ") as environment:
        print(masks, sorted(environment.read().split("\0")), sorted(os.listdir("/proc/self/fd")))


def converses():
    print("job is ready", os.getpid(), flush=True)
    for line in sys.stdin:
        print("job got", line.strip(), flush=True)


def saves_on_sigterm():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    print("ready", flush=True)
    signal.sigwait({signal.SIGTERM})
    print("saved", flush=True)
    sys.exit(4)


if __name__ == "__main__":
    for move in sys.argv[2:]:
        with contextlib.suppress(PermissionError):  # A group's leader cannot start a session.
            getattr(os, move)()
    globals()[sys.argv[1]]()
