"""What replaces the turns that have left the tape: the earlier dialogue, and the hand-overs."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from skein_core import events as e
from skein_core.state import Unit
from skein_core.tape import turns
from skein_core.tape.draft import Entry
from skein_core.tape.words import Words

Placed = tuple[int, Entry]  # with the seq of the record that it comes from


class _Share:
    """Room for entries, given out newest first: whole ones, then clipped ones, then none."""

    def __init__(self, words: Words, room: float) -> None:
        self._sizes, self._room = words.sizes, room
        self._for_clipped = room * (1 - words.sizes.whole_share)

    @property
    def next_size(self) -> int:
        whole = int(self._room - self._for_clipped)
        return max(whole, self._sizes.clipped) if self._room > 0 else 0

    def take(self, seq: int, entries: Iterable[Entry]) -> list[Placed]:
        taken = list(entries)
        for entry in taken:
            self._room -= len(entry.text) + len(entry.images) * self._sizes.image
            self._room -= self._sizes.subject  # about what a message costs beside its text
        return [(seq, entry) for entry in taken]


def summaries(words: Words) -> list[Entry]:
    state, thread = words.state, words.thread
    units = [unit for unit in (state.paused, state.unit) if unit and unit.resumable]
    own = {
        record.seq: record
        for unit in units
        for record in (*unit.origin.said, *unit.context.kept)
        if isinstance(record, e.UserSaid)
    }
    placed, complete = _dialogue(words, set(own))
    for said in own.values():  # the words that the open unit acts on are never clipped
        if state.cleared < said.seq < thread.cut:
            placed += [(said.seq, entry) for entry in turns.entries(words, said)]
    for unit in units:
        placed += _unfinished(words, unit)
    latest = max(own, default=0)
    shown = [
        entry
        for seq, entry in sorted(placed, key=lambda pair: pair[0])
        if (seq, entry.kind) == (latest, "words") or seq >= _left_out_before(words, entry)
    ]
    if complete and len(shown) == len(placed):
        return shown
    return [Entry("note", words.engine(words.say("earlier.dropped"))), *shown]


def _left_out_before(words: Words, entry: Entry) -> int:
    evicted = words.thread.evicted
    return evicted.words_before if entry.kind == "words" else evicted.summaries_before


def _dialogue(words: Words, skipped: set[int]) -> tuple[list[Placed], bool]:
    """As much of the dialogue as fits its share of the window, and whether all of it fits."""
    state, sizes, cut = words.state, words.sizes, words.thread.cut
    isolated = words.thread.collapsed.isolated
    room = min(sizes.dialogue, state.window * sizes.dialogue_per_token)
    said = [] if isolated else [each for each in _user_words(words) if each.seq not in skipped]
    placed = _fitted(words, said, room * sizes.words_share)
    complete, latest = len(placed) == len(said), True
    rest = _Share(words, room - sum(len(entry.text) + sizes.subject for _, entry in placed))
    for past in reversed(state.dialogue):
        if (past.opened if isinstance(past, Unit) else past.seq) >= cut:
            continue
        if not (size := rest.next_size):
            return placed, False
        match past:
            case Unit(ended=e.UnitEnded() as ended) if ended.seq < cut:
                size = min(size, sizes.report) if isolated and not latest else size
                if not past.is_session_agent or latest or not isolated:
                    placed += rest.take(ended.seq, _finished(words, past, ended, size))
                latest = False
            case Unit():  # an eviction removed only the unit's first turns
                placed += _unfinished(words, past)
            case e.UserSaid() if not isolated and past.seq not in skipped:
                size = min(size, words.scaled(sizes.attachment))
                placed += rest.take(past.seq, turns.attachments(words, past, size))
            case e.Restored() | e.UserRan() if not isolated or isinstance(past, e.Restored):
                placed += rest.take(past.seq, turns.entries(words, past, size))
    return placed, complete


def _user_words(words: Words) -> Iterator[e.UserSaid | e.Observed]:
    """Messages, and the answers to questions of units that have ended."""
    for past in words.state.dialogue:
        if isinstance(past, e.UserSaid) and past.seq < words.thread.cut:
            yield past
        elif isinstance(past, Unit) and past.ended and past.ended.seq < words.thread.cut:
            yield from (
                r for r in past.context.kept if isinstance(r, e.Observed) and r.tool == "ask"
            )


def _fitted(words: Words, said: list[e.UserSaid | e.Observed], room: float) -> list[Placed]:
    """Each message gets a few lines, and the newest get any room that is left.

    If there are too many messages, those in the middle are dropped.
    """
    sizes, given = words.sizes, {}
    for order, keep in (said, room * (1 - sizes.opening_share)), (said[::-1], 0):
        for record in (record for record in order if record.seq not in given):
            size = min(len(record.text), sizes.clipped)
            if room - size - sizes.subject < keep:
                break
            given[record.seq], room = size, room - size - sizes.subject
    placed = []
    for record in (record for record in reversed(said) if record.seq in given):
        size = min(len(record.text), given[record.seq] + int(room))
        room -= size - given[record.seq]
        if isinstance(record, e.UserSaid):
            placed.append((record.seq, Entry("words", words.clip(record.text, size, record.seq))))
        else:
            placed += [(record.seq, entry) for entry in turns.entries(words, record, size)]
    return placed


def _finished(words: Words, unit: Unit, ended: e.UnitEnded, size: int) -> Iterator[Entry]:
    """The note comes first, so that the report does not seem to have been given without work."""
    isolated = words.thread.collapsed.isolated
    lines = []
    if not unit.is_session_agent:
        lines += [words.verdict(unit), words.say("summary.turns", id=unit.opened)]
        if isolated or unit.has_own_request:
            request = words.clip(unit.request, min(size, words.sizes.report), unit.opened)
            lines.append(words.say("request", request=request))
    report = words.clip(ended.report, size, ended.seq, head=0.8)
    if isolated or unit.escalation or ended.outcome in ("stopped", "interrupted"):
        yield Entry("note", words.engine("\n".join([*lines, words.say("summary.report")]), report))
        return
    if lines:
        yield Entry("note", words.engine("\n".join(lines)))
    if report.strip():
        yield Entry("answer", report)


def _unfinished(words: Words, unit: Unit) -> Iterator[Placed]:
    """A hand-over for each state that has left the tape, and how the files and the check stand."""
    sizes, cut = words.sizes, words.thread.cut
    for age, visit in zip(range(len(unit.visits), 0, -1), unit.visits, strict=True):
        whole, closed = age <= sizes.hand_overs, visit.closed
        gone = [turn for turn in (visit.turns if closed else unit.context.turns) if turn.seq < cut]
        index = words.index(gone, sizes.turns if whole else 0)
        lines = [words.say("index", lines=index)] if index else []
        if closed and closed.seq < cut:
            size = words.scaled(sizes.hand_over) if whole else sizes.clipped
            stop = words.clip(closed.stop, size, closed.seq)
            finish = words.say("finish", state=visit.state, stop=stop).rstrip()
            lines = [words.say("start", state=visit.state), finish, *lines]
            lines += words.changed(visit.changed)
        if lines:
            seq = min(closed.seq, cut - 1) if closed else cut - 1
            yield seq, Entry("note", words.engine("\n".join(lines)))
    run = [replace(unit.last_run, called=False)] if unit.last_run else []
    for record in (*unit.context.kept, *run):
        if record.seq < cut and not isinstance(record, e.UserSaid):
            yield from ((record.seq, entry) for entry in turns.entries(words, record))
    is_refused = 0 < unit.number == words.thread.evicted.diff_of
    if unit.files.diff and not is_refused and unit.visits and unit.visits[0].opened < cut:
        diff = words.clip(
            unit.files.diff, words.scaled(sizes.hand_over), unit.files.checkpointed_at, head=0.7
        )
        heading = words.say("diff", id=unit.files.checkpointed_at)
        yield cut - 1, Entry("note", words.engine(heading, diff.rstrip("\n")))
