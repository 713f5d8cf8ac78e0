"""Hands a search's failures to the investigator. Each stage is sent, as the campaign may end."""

import contextlib
import math
from concurrent.futures import Future, wait
from dataclasses import replace

from ..judge.grouping import Group
from ..judge.titles import title_of
from ..run.connection import Cancelled
from ..run.session import Session
from ..triage.investigator import Investigator, with_script
from ..triage.reproducer import Budget
from ..triage.study import Study
from .failures import Failure
from .messages import Found, Send

_MOST_SECONDS_TO_SHRINK = 40.0
_SHARE_TO_SHRINK = 0.75
"""The rest of the time is left for confirming the failure and for trying its script."""


class FollowUp:
    def __init__(self, session: Session, send: Send, seconds: float) -> None:
        self.budget = Budget(seconds)
        self._session = session
        self._send = send
        self._investigator = Investigator(session, scripts=True)
        self._confirmations: list[Future[None]] = []

    def begin(self, first: Failure, *, is_drawn: bool) -> Failure:
        """Returns the failure as shrunk. Its confirmation goes on beside the search."""
        found, investigate = Group([first.occurrence]), self._investigator.investigate
        as_seen = shrunk = investigate(found, self._session, None)
        self._publish(first.name, as_seen)
        forms = [as_seen]
        if left := self.budget.seconds_left:
            most = math.inf if math.isinf(left) else _MOST_SECONDS_TO_SHRINK
            budget = Budget(min(most, _SHARE_TO_SHRINK * left))
            shrunk = investigate(found, self._session, budget, is_drawn=is_drawn)
            forms = [shrunk, replace(as_seen, inherited_from=shrunk.inherited_from)]
        failure = self._publish(first.name, shrunk)
        background = self._investigator.background
        self._confirmations.append(background.submit(self._confirm, first.name, forms))
        return failure

    def finish(self) -> None:
        left = self.budget.seconds_left
        for future in wait(self._confirmations, None if math.isinf(left) else left).done:
            future.result()

    def close(self) -> None:
        self._investigator.close()

    def _confirm(self, name: str, forms: list[Study]) -> None:
        """The first form that comes back is the one to report."""
        confirmations = self._investigator.confirmations
        with contextlib.suppress(Cancelled):
            for form in forms:
                shown, runs = confirmations.reproduce(form.example, wants_a_rate=True)
                counted = replace(form, reproduced=shown, tries=runs)
                self._publish(name, counted)
                if shown:
                    self._publish(name, self._investigator.try_script(counted))
                    return

    def _publish(self, name: str, study: Study) -> Failure:
        failure = Failure.named(name, study)
        title = title_of(failure.occurrence, [], failure.occurrence.triggers | study.needs)
        self._send(Found(Failure(with_script(failure.study, title))))
        return failure
