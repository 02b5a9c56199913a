"""Which revision counts, on histories small enough to work out on paper."""

import random
from dataclasses import replace

import pytest

from alearn.labels.history import Decision, History, Listing, RevisionInfo, decide
from alearn.states import Action, LabelStatus, Origin, Standing

TRACED, SKIPPED, UNUSABLE, INVALID = LabelStatus


def annotation(id, time, status=TRACED, by="ana", reference=None):
    reference = reference or f"annotation {id}"
    return RevisionInfo(
        id, status, Origin.LABEL_STUDIO, reference, f"d{id}", f"{time:02}", by, "task"
    )


def file(id, time, name="fields.gpkg", **kind):
    return RevisionInfo(id, TRACED, Origin.IMPORT, name, f"d{id}", f"{time:02}", **kind)


def listed(time, *ids, task="task"):
    return Listing(task, f"{time:02}", frozenset(f"annotation {id}" for id in ids))


def withdrawn(id, time=50):
    return Decision(id, Action.WITHDRAW, f"{time:02}")


def decided(*events):
    kinds = RevisionInfo, Listing, Decision
    return decide(History(*([e for e in events if isinstance(e, kind)] for kind in kinds)))


FIRST = annotation(1, 1)
SECOND = annotation(2, 2, by="bia")
CASES = {
    "no revision": ([], None),
    "the newest annotation": ([FIRST, SECOND], 2),
    "an edit": ([FIRST, SECOND, annotation(3, 3, reference="annotation 1")], 3),
    "a skip yields": ([FIRST, annotation(2, 2, SKIPPED, "bia")], 1),
    "a skip alone": ([annotation(1, 1, SKIPPED)], 1),
    "another's unusable yields": ([FIRST, annotation(2, 2, UNUSABLE, "bia")], 1),
    "one's own unusable": ([FIRST, annotation(2, 2, UNUSABLE)], 2),
    "a deletion": ([FIRST, SECOND, listed(3, 1)], 1),
    "the only one deleted": ([FIRST, listed(3)], None),
    "a cancelled skip": ([annotation(1, 1, SKIPPED), listed(3)], None),
    "a listing from before it": ([SECOND, listed(1)], 2),
    "a stale listing": ([FIRST, listed(2), listed(3, 1)], 1),
    "a stale copy of a deleted one": ([FIRST, listed(2, 1), listed(3)], None),
    "another project's listing": ([FIRST, listed(3, task="other")], 1),
    "an invalid edit": ([FIRST, annotation(2, 2, INVALID, reference="annotation 1")], 1),
    "a lead's correction": ([FIRST, file(2, 2)], 2),
    "a file for all that waited": ([FIRST, file(2, 2, in_bulk=True)], 1),
    "a file beside a ticked one": ([file(1, 1, "theirs"), file(2, 2, in_bulk=True)], 1),
    "a partial survey": ([FIRST, file(2, 2, presence_only=True)], 1),
    "a file that proves partial": ([file(1, 1), file(2, 2, presence_only=True)], 2),
    "a withdrawal": ([file(1, 1), file(2, 2), withdrawn(2)], 1),
    "a restoration": ([FIRST, withdrawn(1), Decision(1, Action.RESTORE, "51")], 1),
    "restoring is not undeleting": ([FIRST, listed(3), Decision(1, Action.RESTORE, "51")], None),
    "undeleting": ([FIRST, listed(3), Decision(1, Action.UNDELETE, "51")], 1),
}


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_which_revision_counts(events, expected):
    counting = decided(*events).counting
    assert (counting and counting.id) == expected


def test_every_revision_gets_a_standing_and_problems_are_listed():
    objection = annotation(4, 4, UNUSABLE, "bia")
    broken = annotation(6, 6, INVALID)
    edit = annotation(3, 3, reference="annotation 1")
    events = [FIRST, SECOND, edit, objection, file(5, 5), broken, withdrawn(5), listed(9, 1, 4, 6)]
    found = decided(*events)
    standings = [found.standings[id] for id in range(1, 7)]
    assert standings == ["revised", "deleted", "counts", "outranked", "withdrawn", "invalid"]
    assert (found.objections, found.unreadable) == ([objection], [broken])


def random_events(rng):
    """With few distinct times, so that ties are common."""
    events = []
    for id in range(rng.randrange(8)):
        time = rng.randrange(5)
        if rng.random() < 0.6:
            status, person = rng.choice(list(LabelStatus)), rng.choice("ab")
            events.append(annotation(id, time, status, person, f"annotation {rng.randrange(4)}"))
        else:
            kind = {name: rng.random() < 0.4 for name in ("in_bulk", "presence_only")}
            events.append(file(id, time, rng.choice("xy"), **kind))
        if rng.random() < 0.3:
            events.append(Decision(id, rng.choice(list(Action)), f"{rng.randrange(2):02}"))
    listings = [listed(rng.randrange(6), *rng.sample(range(4), 2)) for _ in range(rng.randrange(3))]
    return events + listings


@pytest.fixture(params=range(4))
def histories(request):
    rng = random.Random(request.param)
    return [(rng, random_events(rng)) for _ in range(250)]


def test_neither_order_nor_repeats_nor_ids_matter(histories):
    for rng, events in histories:
        expected = decided(*events)
        again = events + rng.sample(events, len(events) // 2)
        assert decided(*rng.sample(again, len(again))) == expected
        key = {RevisionInfo: "id", Decision: "revision"}
        renumbered = [
            replace(e, **{key[type(e)]: -getattr(e, key[type(e)])}) if type(e) in key else e
            for e in events
        ]
        assert decided(*renumbered).standings == {-id: s for id, s in expected.standings.items()}


def test_a_withdrawn_label_is_as_if_never_made(histories):
    for _, events in histories:
        if counting := decided(*events).counting:
            without = [event for event in events if event != counting]
            assert decided(*events, withdrawn(counting.id)).counting == decided(*without).counting


def test_one_label_counts_whenever_any_is_in_force(histories):
    for _, events in histories:
        standings = list(decided(*events).standings.values())
        in_force = {Standing.COUNTS, Standing.OUTRANKED, Standing.REVISED}.intersection(standings)
        assert standings.count(Standing.COUNTS) == bool(in_force)
