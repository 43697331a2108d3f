"""A provider has refused a request. Each try leaves out the least that the cause may call for.

The request before was accepted, so an unknown cause lies in what is new since. Older turns leave
only where the provider says that it objects to content.
"""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from skein_core import events as e
from skein_core.rules import eviction
from skein_core.state import State, Thread, Unit
from skein_core.tape.messages import Tape
from skein_core.tape.render import render

MAX_IN_A_ROW = 2  # replies that came only after some text was left out
MAX_SUSPECTS = 4  # images that are left out one at a time, to find a faulty one

Try = tuple[e.Evicted, str]  # an eviction, and what the user is told that it leaves out
_Result = e.Observed | e.CheckFinished | e.UserRan | e.Instructed
_Said = e.ModelReplied | e.StateClosed | e.UnitEnded | e.UserSaid


def answer(state: State, thread: Thread, unit: Unit, failure: e.ModelFailed) -> list[e.Record]:
    stop = e.Halted("stopped", failure.message)
    failures = [r for r in _since_last_reply(state) if isinstance(r, e.ModelFailed)]
    if failure.kind == "refusal" and [each.kind for each in failures[-2:]] != ["refusal"] * 2:
        return [stop]  # the user may just reword the request
    # If each new turn is refused too, leaving it out only hides it from the model.
    if unit.counts.replies_after_rejection < MAX_IN_A_ROW or failure.cause not in ("", "content"):
        failures = [each for each in failures if each.seq > max(unit.resumed, unit.opened)]
        tries = _tries(state, unit, _before_the_tries(state, thread, failures), failure)
        if records := _next_try(state, [*tries], thread.evicted):
            return records
    if thread.evicted is thread.accepted:
        return [stop]
    return [stop, replace(thread.accepted, window=state.window)]  # nothing left out was the cause


def of_too_many_bytes(state: State, thread: Thread) -> list[e.Record]:
    """Images take the most bytes and the fewest tokens, so they go before any turn does."""
    return _next_try(state, [*_fewer_images(state)], thread.evicted)


def _next_try(state: State, tries: list[Try], now: e.Evicted) -> list[e.Record]:
    """The first try after the current one that gives a tape which no earlier try gave."""
    made = [n for n, (evicted, _) in enumerate(tries) if eviction.is_same(evicted, now)]
    start = made[0] + 1 if made and now.seq > _since_last_reply(state)[0].seq else 0
    known = {render(state).digest}
    for number, (evicted, what) in enumerate(tries):
        digest = eviction.tape_after(state, evicted).digest
        if number >= start and digest not in known:
            return [e.Warned(f"The provider refused that. Trying again without {what}."), evicted]
        known.add(digest)
    return []


def _before_the_tries(state: State, thread: Thread, failures: list[e.ModelFailed]) -> e.Evicted:
    """What was left out when the latest cause first showed. Each try starts from that."""
    cause = failures[-1].cause, failures[-1].tool
    *_, first = takewhile(lambda each: (each.cause, each.tool) == cause, reversed(failures))
    earlier = (r for r in reversed(_since_last_reply(state)) if r.seq < first.seq)
    evicted = next((r for r in earlier if isinstance(r, e.Evicted)), thread.accepted)
    return replace(evicted, window=state.window)


def _tries(state: State, unit: Unit, base: e.Evicted, failure: e.ModelFailed) -> Iterator[Try]:
    match failure.cause:
        case "tool" if (tool := state.tools.get(failure.tool)) and tool.group == "external":
            tools = (*base.without_tools, tool.name)
            yield replace(base, without_tools=tools), f"the tool {tool.name}"
        case "tool" if not failure.tool:
            tools = tuple(name for name, spec in state.tools.items() if spec.group == "external")
            yield replace(base, without_tools=tools), "the tools of servers and programs"
        case "any_image":
            yield replace(base, images=True), "images, which this model cannot see"
        case "many_images":
            yield from _fewer_images(state)
        case "image":
            yield from _faulty_images(state, base)
        case _:
            yield base, "the model's earlier reasoning"  # which no rewrite keeps
            yield from _faulty_images(state, base)
            yield from _newest_text(state, unit, base)
            if failure.kind == "refusal" or failure.cause == "content":
                yield from _older_text(state, unit, base)


def _fewer_images(state: State) -> Iterator[Try]:
    """Leave out the older half of the remaining images, and then all of them."""
    assert state.thread
    now, shown = eviction.current(state, state.thread), _images_on(render(state))
    records = state.records.after(max(now.images_before - 1, 0))
    holders = [record.seq for record in records if shown.keys() & _digests_in(record)]
    if len(holders) > 1:
        yield replace(now, images_before=holders[len(holders) // 2]), "the older images"
    if holders:
        yield replace(now, images_before=holders[-1] + 1), "the images so far"


def _faulty_images(state: State, base: e.Evicted) -> Iterator[Try]:
    def without(*digests: str) -> e.Evicted:
        return replace(base, without_images=(*base.without_images, *digests))

    shown = _images_on(eviction.tape_after(state, base))
    new = [digest for r in _since_last_reply(state) for digest in _digests_in(r) if digest in shown]
    for digest in (new or [*shown])[::-1][:MAX_SUSPECTS]:
        yield without(digest), f"the image {shown[digest].name}"
    if new:
        yield without(*new), "the newest images"
    if shown:
        yield without(*shown), "the images so far"


def _newest_text(state: State, unit: Unit, base: e.Evicted) -> Iterator[Try]:
    """Leave out ever more of the latest turn, but never the user's latest message."""
    new = _since_last_reply(state)
    latest = next((r for r in reversed(state.records) if isinstance(r, e.UserSaid)), None)
    results = (*base.left_out, *(r.seq for r in new if isinstance(r, _Result)))
    turn = (*results, *(r.seq for r in new if isinstance(r, _Said) and r is not latest))
    yield replace(base, left_out=results), "the latest results"
    yield replace(base, diff_of=unit.number), "the diff of the changes"
    yield replace(base, left_out=turn, diff_of=unit.number), "the latest turn"


def _older_text(state: State, unit: Unit, base: e.Evicted) -> Iterator[Try]:
    turns, summaries, words = eviction.last_resorts(state, replace(base, diff_of=unit.number))
    yield replace(turns, turns_before=base.turns_before), "all earlier results"
    yield turns, "the earlier turns"
    yield summaries, "the summaries of earlier work"
    yield words, "your earlier messages"


def _since_last_reply(state: State) -> list[e.Record]:
    """The latest reply and the records after it. No accepted request has held any of them."""
    last = next((r.seq for r in reversed(state.records) if isinstance(r, e.ModelReplied)), 1)
    return list(state.records.after(last - 1))


def _images_on(tape: Tape) -> dict[str, e.Image]:
    return {image.digest: image for message in tape.messages for image in message.images}


def _digests_in(record: e.Record) -> list[str]:
    match record:
        case e.Observed(image=e.Image() as image):
            return [image.digest]
        case e.UserSaid():
            return [each.image.digest for each in record.attachments if each.image]
    return []
