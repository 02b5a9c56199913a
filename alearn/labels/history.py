"""Decides which of a chip's labels counts. Nothing else does.

`decide` is a pure function of all that was ever said about the chip. The order in which it was
learned plays no part, and neither does learning it twice. Times are UTC, as text that sorts.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from alearn.states import Action, LabelStatus, Origin, Standing


@dataclass(frozen=True)
class Statement:
    """One revision of a label, without its shapes.

    Revisions of one annotation or file share a `reference`. A label is `in_bulk` if it came from
    a file for many chips at once, whose sender knew of no work on this chip in particular.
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
    is_patch: bool = False
    team: str = ""
    """The workspace that it was made in, unless that is this one. Each has its own user 1."""

    @property
    def author(self) -> tuple[str, str | None]:
        return self.team, self.annotator

    @property
    def is_tracing(self) -> bool:
        return self.status is LabelStatus.LABELLED

    @property
    def is_annotation(self) -> bool:
        return self.origin is Origin.LABEL_STUDIO


@dataclass(frozen=True)
class Listing:
    """All the annotations that a task in Label Studio held, as of its last update."""

    task: str
    listed_at: str
    references: frozenset[str]


@dataclass(frozen=True)
class Decision:
    """A lead's word on one revision."""

    statement: int
    action: Action
    made_at: str


@dataclass
class History:
    statements: list[Statement] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)


@dataclass(frozen=True)
class Ruling:
    """`standings` are by id. `objections` and `unreadable` are what a lead should look at."""

    counting: Statement | None
    standings: dict[int, Standing]
    objections: list[Statement]
    unreadable: list[Statement]


def timestamp(moment: datetime | None = None) -> str:
    """A moment, or else now, in the form that histories hold."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


def decide(history: History) -> Ruling:
    """Rule on every label of a chip.

    Withdrawn, deleted and invalid revisions are void, and so are checks. Of the rest, each
    annotation or file speaks through its newest, and `_best` chooses among those.
    """
    statements = sorted(set(history.statements), key=_age)
    standings = {}
    for statement in statements:
        standings[statement.id] = _void(statement, history) or Standing.REVISED
    in_force = [label for label in statements if standings[label.id] is Standing.REVISED]
    speaking = _newest_revisions(in_force)
    counting = _best(speaking)
    for statement in speaking:
        standings[statement.id] = Standing.COUNTS if statement == counting else Standing.OUTRANKED
    objections = [other for other in speaking if counting and _objects(other, counting)]
    unreadable = [
        statement
        for statement in _newest_revisions(statements)
        if standings[statement.id] is Standing.INVALID
    ]
    return Ruling(counting, standings, objections, unreadable)


def _void(statement: Statement, history: History) -> Standing | None:
    """Why a revision has no say, if it has none."""
    decisions = [
        made
        for made in history.decisions
        if made.statement == statement.id and made.action is not Action.CONFIRM
    ]
    last = max(decisions, key=lambda decision: (decision.made_at, decision.action), default=None)
    action = last.action if last else None
    if action is Action.WITHDRAW:
        return Standing.WITHDRAWN
    if action is not Action.UNDELETE and _is_deleted(statement, history.listings):
        return Standing.DELETED
    if statement.is_check:
        return Standing.CHECK
    return Standing.INVALID if statement.status is LabelStatus.INVALID else None


def _is_deleted(statement: Statement, listings: Iterable[Listing]) -> bool:
    """Whether its task was last seen without it, and later than it was made.

    So a stale export deletes nothing, nor does a task or a project that is no longer seen.
    """
    of_task = [listing for listing in listings if listing.task == statement.task]
    last_seen = max((listing.listed_at for listing in of_task), default="")
    newest = [listing for listing in of_task if listing.listed_at == last_seen]
    is_listed = any(statement.reference in listing.references for listing in newest)
    return last_seen > statement.made_at and not is_listed


def _newest_revisions(oldest_first: Sequence[Statement]) -> list[Statement]:
    newest = {(label.origin, label.reference, label.task): label for label in oldest_first}
    return sorted(newest.values(), key=_age)


def _best(speaking: Collection[Statement]) -> Statement | None:
    """The one that says most; then work on this very chip; then the newest, as a correction is."""
    candidates = [label for label in speaking if not _is_retracted(label, speaking)]
    return max(
        candidates, key=lambda label: (_worth(label), not label.in_bulk, _age(label)), default=None
    )


def _worth(statement: Statement) -> int:
    """A complete tracing says most; then a patch's, a partial one, "unusable", and a skip."""
    if not statement.is_tracing:
        return 1 if statement.status is LabelStatus.UNUSABLE else 0
    if statement.presence_only:
        return 2
    return 3 if statement.is_patch else 4


def _is_retracted(statement: Statement, speaking: Iterable[Statement]) -> bool:
    """Whether the same annotator, or a reviewer, has since called the chip unusable."""
    return any(
        other.status is LabelStatus.UNUSABLE
        and (other.is_review or (statement.is_annotation and other.author == statement.author))
        and other.made_at > statement.made_at
        for other in speaking
    )


def _objects(other: Statement, counting: Statement) -> bool:
    """Whether someone calls the chip unusable, and no lead has answered that with a file."""
    if other.status is not LabelStatus.UNUSABLE or not counting.is_tracing:
        return False
    if counting.is_annotation:
        return other.author != counting.author
    return counting.in_bulk or other.made_at > counting.made_at


def _age(statement: Statement) -> tuple[str, ...]:
    """Sorts oldest first. Ties go by content, since ids follow the order of arrival."""
    return statement.made_at, statement.origin, statement.reference, statement.digest
