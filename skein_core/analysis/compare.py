"""What became of one tape in another."""

from difflib import SequenceMatcher
from typing import Literal, get_args

import msgspec
from attrs import frozen

from skein_core.tape.messages import BlockKind, Message, Tape


@frozen
class Difference:
    change: Literal["kept", "dropped", "added"]
    block: BlockKind
    message: Message


def differences(old: Tape, new: Tape) -> list[Difference]:
    """Every message of both tapes, in order. One that changed is dropped, and then added."""
    blocks = [{block.kind: block.messages for block in tape.blocks} for tape in (old, new)]
    found: list[Difference] = []
    for kind in get_args(BlockKind):
        before, after = (each.get(kind, ()) for each in blocks)
        one, other = ([*map(msgspec.json.encode, side)] for side in (before, after))
        for tag, start, end, first, last in SequenceMatcher(None, one, other).get_opcodes():
            if tag == "equal":
                found += [Difference("kept", kind, message) for message in after[first:last]]
            else:
                found += [Difference("dropped", kind, message) for message in before[start:end]]
                found += [Difference("added", kind, message) for message in after[first:last]]
    return found
