"""The steps of each play of an audit."""

from ..scenario import Scenario
from ..steps import Break, Census, Close, Collect, Exit, Fill, Finish, Iter, Next

_EPOCH = [Iter(), Finish(), Break()]
"""`Finish` stops at the budget."""
_SHORT_EPOCH = [Iter(), Next(), Fill(), Break()]

BUILD = Scenario("build", [])
FIRST_BATCH = Scenario("first-batch", [Iter(), Next()])
ONE_EPOCH = Scenario("one-epoch", [Iter(), Finish()])
TWO_EPOCHS = Scenario("two-epochs", [*_EPOCH, Iter(), Finish()])
TWO_EPOCHS_AND_EXIT = Scenario("two-epochs-and-exit", [*_EPOCH, *_EPOCH, Close(), Exit()])
BREAK_AND_EXIT = Scenario("break-and-exit", [*_SHORT_EPOCH, Close(), Exit()])


def breaks(censuses: int) -> Scenario:
    """There are two breaks between censuses, as a growth of one is not counted."""
    rounds = [*_SHORT_EPOCH, *_SHORT_EPOCH, Collect(), Census()] * censuses
    return Scenario("breaks", rounds)
