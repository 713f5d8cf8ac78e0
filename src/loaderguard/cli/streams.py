"""Standard output and error that take any text, and outlast their reader."""

import io
import os
import sys


class _Output(io.TextIOWrapper):
    """When its reader leaves, as `head` does, the run goes on and still writes its files."""

    def write(self, text: str) -> int:
        try:
            super().write(text)
            self.flush()
        except OSError:  # A closed terminal or a full disk fails in other ways than a pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)


def prepare_streams() -> None:
    """A target's text must be printable in any locale."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper) and stream is getattr(sys, f"__{name}__"):
            stream.flush()
            copy = open(stream.fileno(), "wb", closefd=False)  # noqa: SIM115 - it stays open
            setattr(sys, name, _Output(copy, stream.encoding, "backslashreplace"))
