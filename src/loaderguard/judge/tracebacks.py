"""Finds the tracebacks in what a subject printed."""

import itertools
import re
from dataclasses import dataclass

FATAL_HEADINGS = ("Fatal Python error", "terminate called")
_TRACEBACK = "Traceback (most recent call last)"
_UNCAUGHT = re.compile(
    r"Exception ignored|Exception in (thread|callback)|Error in atexit|^Process \S+:$"
    r"|Fatal Python error|terminate called",
    re.MULTILINE,
)
_IS_NOISE = re.compile(rf"{re.escape(_TRACEBACK)}|Exception i[gn]|Fatal Python|terminate called")
_LEADS_ON = re.compile(r'During handling of the above|was the direct cause of the|^"""$')
_ERROR = re.compile(r"[\w.]*(?:Error|Exception|Interrupt|Exit|Empty|Full|Iteration|Pool)(?::.*)?")
_ANY_ERROR = re.compile(r"[A-Za-z_][\w.<>]*(?::.*)?")
_FRAME = re.compile(r'File "(.*)", line (\d{1,9}),? in (.*)')


def printed_frames(text: str) -> list[tuple[str, int, str]]:
    return [(file, int(line), function) for file, line, function in _FRAME.findall(text)]


@dataclass
class Traceback:
    """One report of an exception, with its causes and whatever was printed after it."""

    offset: int
    lines: list[str]
    errors: list[str]
    """The line that names each exception of the chain, the first cause first."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def error(self) -> str:
        return self.errors[0] if self.errors else self.lines[0]

    @property
    def frames(self) -> list[tuple[str, int, str]]:
        """The frames of the first cause, outermost first."""
        text = self.text.partition(self.error)[0] if self.errors else self.text
        frames = printed_frames(text)
        # Of workers that print the same frames at once, the one in the lead has them in order.
        return list(dict.fromkeys(frames)) if text.count(_TRACEBACK) > 1 else frames

    @property
    def has_a_copy_unfinished(self) -> bool:
        """More processes have begun to print it than have come to their error."""
        begun = max(self.text.count(_TRACEBACK), len(_UNCAUGHT.findall(self.text)))
        return begun > len(self.errors)

    @property
    def is_a_crash(self) -> bool:
        return self.lines[0].startswith(FATAL_HEADINGS)

    @property
    def frames_of_its_thread(self) -> list[tuple[str, int, str]]:
        """From the start of a thread that it ended. A cause's frames begin where it was caught."""
        frames = printed_frames(self.text) if "Exception in thread" in self.lines[0] else []
        return list(itertools.dropwhile(lambda frame: frame[2] != "_bootstrap_inner", frames))

    @property
    def has_heading(self) -> bool:
        """Python prints one for an uncaught exception, unless that ends the main thread."""
        return bool(_UNCAUGHT.search(self.lines[0]))

    @property
    def is_uncaught(self) -> bool:
        return self.has_heading or not self.frames or self.frames[0][2] == "<module>"


def tracebacks_in(text: str) -> list[Traceback]:
    """Tracebacks that two processes print at the same time come out as one."""
    found: list[Traceback] = []
    offset, previous = 0, ""
    for line in text.split("\n"):
        current = found[-1] if found else None
        if _starts_one(line, previous, current):
            found.append(Traceback(offset, [line], []))
        elif current is not None:
            current.lines.append(line)
            follows_a_frame = previous.startswith("  ")
            if (_ANY_ERROR if follows_a_frame else _ERROR).fullmatch(line):
                current.errors.append(line)
        offset += len(line) + 1
        previous = line if line.strip() else previous
    return [traceback for traceback in found if _IS_NOISE.search(traceback.text)]


def _starts_one(line: str, previous: str, current: Traceback | None) -> bool:
    if _TRACEBACK not in line and not _UNCAUGHT.search(line):
        return False
    if current is None:
        return True
    if not current.errors:  # It is still being printed, unless it was only a crash's last words.
        return current.is_a_crash
    if current.has_a_copy_unfinished and _unnumbered(line) in map(_unnumbered, current.lines):
        return False
    # Wrappers quote a worker's traceback inside their own message.
    is_quoted = (_ANY_ERROR.fullmatch(line) and ": " + _TRACEBACK in line) or (
        line.startswith(_TRACEBACK) and previous == current.errors[-1] and ":" in previous[-2:]
    )
    return not (is_quoted or line.startswith("Original ") or _LEADS_ON.search(previous))


def _unnumbered(line: str) -> str:
    return re.sub(r"0x[0-9a-f]+|\d+", "", line)
