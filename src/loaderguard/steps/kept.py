"""Steps on the batches that the consumer has had."""

from __future__ import annotations

from .base import Consumer, ConsumerStep, ScriptContext


class Examine(ConsumerStep):
    """Kept arrays must be as writable as with no workers, and views must still be views."""

    name, text = "examine", "examine the arrays of the kept batches"

    def perform(self, consumer: Consumer) -> None:
        consumer.examine_kept_batches()

    def script(self, context: ScriptContext) -> list[str]:
        return []


class Edit(ConsumerStep):
    """As `batch -= mean` does. No other batch may change by it, and no later epoch.

    Only collated arrays are edited, as a sample in a list may be the dataset's own object. The
    consumer lets go of the kept batches afterwards.
    """

    name, text = "edit", "write into the arrays of the kept batches"

    def perform(self, consumer: Consumer) -> None:
        consumer.edit_kept_batches()

    def script(self, context: ScriptContext) -> list[str]:
        return [
            "for part in walk(kept):",
            '    if getattr(part, "ndim", 0) > 1:',
            "        with contextlib.suppress(ValueError):  # An array may be read-only.",
            "            numpy.asarray(part)[...] += 100",
        ]


class EditInChild(ConsumerStep):
    """A later loader's worker does this when it scales a cached array in place.

    The consumer lets go of the kept batches afterwards.
    """

    name, text = "edit-in-child", "fork a child that writes into its copy of the kept arrays"

    def perform(self, consumer: Consumer) -> None:
        consumer.edit_kept_batches_in_child()

    def script(self, context: ScriptContext) -> list[str]:
        return []


class CompareValues(ConsumerStep):
    """A loader may refuse or round an extra value, but only if it does so with no workers too."""

    name, text = "compare-values", "see what a loader with no workers makes of the same values"

    def perform(self, consumer: Consumer) -> None:
        consumer.read_without_workers()

    def script(self, context: ScriptContext) -> list[str]:
        return []
