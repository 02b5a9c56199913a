"""Decides which revisions count on a chip. No other module does.

`decide` is a pure function of the chip's history. The order in which entries arrived does not
matter, and neither do duplicates. Times are UTC, as text that sorts.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from alearn.states import Action, LabelStatus, Origin, Standing


@dataclass(frozen=True)
class RevisionInfo:
    """One revision of a label, without its outlines.

    Revisions of one annotation or file share a `reference`. One is `in_bulk` if it came from a file
    for many chips at once, whose sender knew of no work on this particular chip.
    """

    id: int
    status: LabelStatus
    origin: Origin
    reference: str
    digest: str
    made_at: str
    annotator: str | None = None
    task: str | None = None
    presence_only: bool = False
    in_bulk: bool = False
    is_check: bool = False
    is_review: bool = False
    part: str = ""
    """A name for the patch or other part of the chip that it covers, or "" for the whole chip."""
    for_map: bool = False
    round: int | None = None
    team: str = ""
    """The workspace where it was made, or "" for this one. User ids are unique only within one."""

    @property
    def author(self) -> tuple[str, str | None]:
        """Return the team and the annotator, which together identify a person."""
        return self.team, self.annotator

    @property
    def is_labelled(self) -> bool:
        """Return whether the chip was labelled, rather than skipped, unusable or invalid."""
        return self.status is LabelStatus.LABELLED

    @property
    def is_annotation(self) -> bool:
        """Return whether the revision came from Label Studio."""
        return self.origin is Origin.LABEL_STUDIO


@dataclass(frozen=True)
class Listing:
    """All the annotations that a task in Label Studio held, as of its last update."""

    task: str
    listed_at: str
    references: frozenset[str]


@dataclass(frozen=True)
class Decision:
    """The lead's action on one revision, such as withdrawing it."""

    revision: int
    action: Action
    made_at: str


@dataclass
class History:
    """Everything that is stored about one chip's labels."""

    revisions: list[RevisionInfo] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    is_held_out: bool = False


@dataclass(frozen=True)
class Standings:
    """The revision that counts, each revision's standing by id, and those the lead should see.

    The `stack` is what the map shows and a training chip teaches, bottom first. It differs from
    `counting` only where work for the map has been added.
    """

    counting: RevisionInfo | None
    standings: dict[int, Standing]
    objections: list[RevisionInfo]
    unreadable: list[RevisionInfo]
    stack: list[RevisionInfo]
    candidates: list[RevisionInfo]

    def best_of_round(self, number: int) -> RevisionInfo | None:
        """Return the revision that would count if only one round's were considered."""
        of_round = (revision for revision in self.candidates if revision.round == number)
        return max(of_round, key=_preference, default=None)


def decide(history: History) -> Standings:
    """Return the standing of every revision of a chip.

    Withdrawn, deleted and invalid revisions are excluded, and so are checks. Of the rest, only the
    newest revision of each annotation or file is used. The most complete of those counts,
    then one that was made for this chip in particular, and then the newest. Work for the map was
    not drawn at random, so it is never the label of a held-out chip.
    """
    revisions = sorted(set(history.revisions), key=_time_order)
    standings = {one.id: _exclusion(one, history) or Standing.REVISED for one in revisions}
    current = _newest_revisions(one for one in revisions if standings[one.id] is Standing.REVISED)
    candidates = [revision for revision in current if not _is_retracted(revision, current)]
    eligible = (one for one in candidates if not (one.for_map and history.is_held_out))
    counting = max(eligible, key=_preference, default=None)
    stack = _stack(candidates) or ([counting] if counting else [])
    for revision in current:
        counts = revision == counting or revision in stack
        standings[revision.id] = Standing.COUNTS if counts else Standing.OUTRANKED
    objections = [other for other in current if counting and _is_objection(other, counting)]
    newest = _newest_revisions(revisions)
    unreadable = [revision for revision in newest if standings[revision.id] is Standing.INVALID]
    return Standings(counting, standings, objections, unreadable, stack, candidates)


def _stack(candidates: list[RevisionInfo]) -> list[RevisionInfo]:
    """Return the best label of the whole chip and of each part, if there is work for the map.

    A part lies over a complete label only if it was made later, in order to correct the map.
    """
    labelled = sorted((one for one in candidates if one.is_labelled), key=_preference)
    if not any(revision.for_map for revision in labelled):
        return []
    best = {revision.part: revision for revision in labelled}
    whole = best.pop("", None)
    parts = sorted(best.values(), key=_time_order)
    if whole and not whole.presence_only:
        parts = [part for part in parts if part.for_map and part.made_at > whole.made_at]
    return [whole, *parts] if whole else parts


def _exclusion(revision: RevisionInfo, history: History) -> Standing | None:
    """Return why a revision cannot count, or None if it can."""
    own = (made for made in history.decisions if made.revision == revision.id)
    actions = [(made.made_at, made.action) for made in own if made.action is not Action.CONFIRM]
    action = max(actions)[1] if actions else None
    if action is Action.WITHDRAW:
        return Standing.WITHDRAWN
    if action is not Action.UNDELETE and _is_deleted(revision, history.listings):
        return Standing.DELETED
    if revision.is_check:
        return Standing.CHECK
    return Standing.INVALID if revision.status is LabelStatus.INVALID else None


def _is_deleted(revision: RevisionInfo, listings: Iterable[Listing]) -> bool:
    """Return whether the newest listing of the task is later than the revision and lacks it.

    So a stale export deletes nothing, and neither does a task or a project that has disappeared.
    """
    of_task = [listing for listing in listings if listing.task == revision.task]
    last_seen = max((listing.listed_at for listing in of_task), default="")
    newest = [listing for listing in of_task if listing.listed_at == last_seen]
    is_listed = any(revision.reference in listing.references for listing in newest)
    return last_seen > revision.made_at and not is_listed


def _newest_revisions(oldest_first: Iterable[RevisionInfo]) -> list[RevisionInfo]:
    """Drop each revision that the same annotation or file has since replaced.

    Work for the map replaces only such work on the same part, since it adds to all else.
    """
    newest = {
        (one.origin, one.reference, one.task, one.part if one.for_map else None): one
        for one in oldest_first
    }
    return sorted(newest.values(), key=_time_order)


def _preference(revision: RevisionInfo) -> tuple[int, bool, tuple[str, ...]]:
    """Rank a whole chip first, then a patch, presence only, "unusable", and last a skip."""
    if not revision.is_labelled:
        completeness = 1 if revision.status is LabelStatus.UNUSABLE else 0
    elif revision.presence_only:
        completeness = 2
    else:
        completeness = 3 if revision.part else 4
    return completeness, not revision.in_bulk, _time_order(revision)


def _is_retracted(revision: RevisionInfo, current: Iterable[RevisionInfo]) -> bool:
    """Return whether the same annotator, or a reviewer, has since marked the chip unusable."""
    return any(
        other.status is LabelStatus.UNUSABLE
        and (other.is_review or (revision.is_annotation and other.author == revision.author))
        and other.made_at > revision.made_at
        and (other.part == revision.part or not other.for_map)
        for other in current
    )


def _is_objection(other: RevisionInfo, counting: RevisionInfo) -> bool:
    """Return whether `other` marks the chip unusable, and no file of the lead's overrules it."""
    if other.status is not LabelStatus.UNUSABLE or not counting.is_labelled:
        return False
    if other.for_map and other.part != counting.part:
        return False
    if counting.is_annotation:
        return other.author != counting.author
    return counting.in_bulk or other.made_at > counting.made_at


def _time_order(revision: RevisionInfo) -> tuple[str, ...]:
    """Return a key that sorts oldest first. Ties go by content, since ids depend on arrival."""
    return revision.made_at, revision.origin, revision.reference, revision.digest
