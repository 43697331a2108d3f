"""`render(state)`: what the model sees. Every word comes from the journal, and no table is read.

A tape has three blocks: the base prompt, what survives of the turns that have left, and the turns
since. The first two are made from the state at the latest rewrite, and the third only grows. So
each request starts with the one before it, and stays in the provider's cache.

A journal holds the digest of each tape, so this folder's layout is a part of the stored format.
"""

from functools import reduce

from skein_core import events as e
from skein_core.chain import Chain
from skein_core.state import State
from skein_core.tape import layout1, turns
from skein_core.tape.draft import Draft
from skein_core.tape.messages import Block, Encoded, Message, Tape
from skein_core.tape.summaries import summaries
from skein_core.tape.words import Words

OFFERED = "offered"  # the one set of tools, among those that layout 1 recorded for each operation


def render(state: State) -> Tape:
    return Renderer()(state)


class Renderer:
    """`render` for the states of one growing journal: it works only on the records that are new."""

    def __init__(self) -> None:
        self._thread: _Thread | None = None

    def __call__(self, state: State) -> Tape:
        if state.thread is None:
            return layout1.render(state)
        origin, known = state.thread.origin, self._thread
        if origin is None or state.unit is None or OFFERED not in state.toolsets:
            raise ValueError(f"there is no tape at #{state.seq}: no message or no prompts yet")
        if known is None or known.origin is not origin or known.seq > state.seq:
            known = self._thread = _Thread(origin)
        for record in state.records.after(known.seq):
            known.add(record)
        return known.tape()


class _Thread:
    """The tape from one rewrite on."""

    def __init__(self, origin: State) -> None:
        self.origin, self._words = origin, Words(origin)
        self.seq = max(self._words.thread.cut - 1, 0)  # of the last record that it has taken in
        refused = self._words.thread.evicted.without_tools
        self._tools = tuple(origin.tools[n] for n in origin.toolsets[OFFERED] if n not in refused)
        self._draft = Draft(self._words, _base(self._words))
        for entry in summaries(self._words):
            self._draft.add(entry)
        self._turns_start = len(self._draft)
        # What has been sent: the messages before the turns, the turns, and all of it encoded.
        self._head: tuple[Message, ...] = ()
        self._turns: Chain[Message] = Chain()
        self._encoded = Encoded.of(self._tools)
        self._cached = False  # it was sent after the rewrite
        self._ids: set[str] = set()

    def add(self, record: e.Record) -> None:
        draft, words, self.seq = self._draft, self._words, record.seq
        if isinstance(record, e.ModelCall):
            self._head, self._turns = self._followed_by(sent := draft.send())
            self._encoded, self._cached = self._encoded.add(sent), record.seq > self.origin.seq
        match record:
            case e.ModelReplied() if record.calls or record.text.strip():
                draft.reply(turns.reply_message(words, record, self._ids))
            case e.Accepted() if draft.waits:
                draft.result(record.text)
            case e.Observed() if draft.waits:
                draft.result(turns.result_text(words, record))
                for entry in turns.after_result(words, record):
                    draft.add(entry)
            case _:
                for entry in turns.entries(words, record):
                    draft.add(entry)

    def tape(self) -> Tape:
        fresh = self._draft.preview()
        head, latest = self._followed_by(fresh)
        blocks = [Block("base", head[:1])]
        blocks += [Block("dialogue", head[1:])] if head[1:] else []
        blocks += [Block("turns", latest)] if len(latest) else []
        tape = Tape(
            tuple(blocks),
            self._tools,
            session=self.origin.session,
            sent=len(self._encoded.messages) if self._cached else 0,
            layout=self.origin.layout,
        )
        return tape.knowing(self._encoded.add(fresh))

    def _followed_by(self, new: list[Message]) -> tuple[tuple[Message, ...], Chain[Message]]:
        missing = self._turns_start - len(self._head)
        return (*self._head, *new[:missing]), reduce(Chain.add, new[missing:], self._turns)


def _base(words: Words) -> str:
    state = words.state
    size = words.scaled(words.sizes.instructions)
    instructions = words.clip(state.phrases.get("instructions", ""), size, state.instructed)
    return "\n\n".join(filter(None, (words.say("base"), words.escaped(instructions))))
