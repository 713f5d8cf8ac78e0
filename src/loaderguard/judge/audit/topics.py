"""Sorts what the laws and the control run say of a loader's data into the experiments' topics."""

from ...findings import Finding, Rule
from . import control as against
from .experiments import Run, Topic
from .outcomes import Note, Outcome, Unchecked
from .verdict import outcomes_of, without_consequences

_RULES = {
    Topic.COVERAGE: {Rule.REPEATED, Rule.SHORT_EPOCH, Rule.REPLACED},
    Topic.CONTENTS: {
        Rule.SHARED_FILE,
        Rule.SAME_SAMPLE,
        Rule.MIXED,
        Rule.DRIFT,
        Rule.STALE_DATASET,
    },
    Topic.DRAWS: {Rule.DRAWS, Rule.RESHUFFLE},
    Topic.MEMORY: {Rule.CENSUS},
}
"""The laws of the other rules judge the training loop, which here is our own."""


def laws_broken_by(run: Run) -> dict[Topic, list[Outcome]]:
    loaders = run.job.loaders if run.job else []
    outcomes = [x for loader in loaders for x in without_consequences([*outcomes_of(loader)])]
    return {
        topic: [outcome for outcome in outcomes if _rule_of(outcome) in rules]
        for topic, rules in _RULES.items()
    }


def with_the_control(run: Run, control: Run) -> dict[Topic, list[Outcome]]:
    """What a law has explained already is not found a second time by its effect."""
    found = laws_broken_by(run)
    # New workers hide a change in place, as each starts from the stored samples.
    alone = laws_broken_by(control)[Topic.CONTENTS]
    found[Topic.CONTENTS] += (outcome for outcome in alone if _rule_of(outcome) is Rule.DRIFT)
    counted = list(against.counts(control, run))
    if against.repeats_by_design(control) or _has_a_bug(counted):
        found[Topic.COVERAGE] = [
            x for x in found[Topic.COVERAGE] if _rule_of(x) is not Rule.REPEATED
        ]
    if _has_a_bug(found[Topic.CONTENTS]):
        counted = [Unchecked("the samples themselves are wrong, so they cannot be counted")]
    else:
        found[Topic.CONTENTS] += against.contents(control, run)
    if not _has_a_bug(found[Topic.CONTENTS] + found[Topic.DRAWS]):
        found[Topic.DRAWS] += against.draws(control, run)
    found[Topic.COVERAGE] += counted
    return found


def _rule_of(outcome: Outcome) -> Rule | None:
    finding = outcome.finding if isinstance(outcome, Note) else outcome
    return finding.rule if isinstance(finding, Finding) else None


def _has_a_bug(outcomes: list[Outcome]) -> bool:
    return any(isinstance(outcome, Finding) for outcome in outcomes)
