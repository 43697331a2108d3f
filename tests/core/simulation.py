"""The core with no world around it: every tool echoes, and checks exit as they are told to."""

import itertools
import json
from datetime import UTC, datetime

from msgspec.structs import replace

from skein_core import apply, codec, decide, effects, fold
from skein_core import events as e
from skein_core.wording import reworded

TOOLS = [
    e.ToolSpec(name, name, {"type": "object", "properties": {}}, group)
    for name, group in [
        ("read", "reading"),
        ("bash", "shell"),
        ("edit", "edit"),
        ("write", "write"),
    ]
]


def call(name, /, **arguments):
    return e.Call(name, json.dumps(arguments))


def reply(text="", *calls, **more):
    return e.ModelReplied(text, calls, **more)


def move(state, text="", **more):
    return reply(text, call("move", state=state, goal="", **more))


class Simulation:
    """A tool's result is its `out` argument, and it fails if it is given `fail`."""

    def __init__(self, exits=(), operation="task", **config):
        self.records, self.states, self.tapes = [], [], []
        self.state = fold([])
        self.exits = itertools.chain(exits, itertools.repeat(0))
        self.version = 0  # of the files
        self.append(e.SessionStarted("s", "/w"), e.Configured(**config))
        self.append(reworded(self.state, TOOLS), e.UserSaid("Do it.", operation=operation))

    def append(self, *events):
        for event in events:
            record = codec.stamp(self.state, event, datetime(2030, 1, 1, tzinfo=UTC))
            self.records.append(record)
            self.state = apply(self.state, record)
            self.states.append(self.state)

    def run(self, *replies):
        """Until the core is done, or wants a reply that there is not."""
        replies = list(replies)
        for _ in range(20_000):
            match decide(self.state):
                case effects.Done():
                    return self
                case effects.CallModel(tape):
                    if not replies:
                        return self
                    self.tapes.append(tape)
                    self.append(self._as_record(replies.pop(0), tape))
                case effect:
                    self._perform(effect)
        raise AssertionError("the core never comes to an end")

    def _as_record(self, step, tape):
        step = reply(step) if isinstance(step, str) else step
        step = reply("", step) if isinstance(step, e.Call) else step
        return replace(step, tape=tape.digest, size=tape.size)

    def _perform(self, effect):
        match effect:
            case effects.Append(events):
                self.append(*events)
            case effects.Probe():
                self.append(e.Probed("Workspace: /w"))
            case effects.TakeCheckpoint():
                self.append(e.Checkpointed("c", str(self.version)))
            case effects.RunCheck(check, _, baseline):
                code = next(self.exits)
                self.append(
                    e.CheckFinished(check, code, f"said {code}", str(self.version), baseline)
                )
            case effects.AskUser(question):
                self.append(e.Observed("Blue.", "ok", "ask", question, keep=True))
            case effects.RunTool(name, arguments, subject):
                self.version += name in ("edit", "write")
                status = "error" if "fail" in arguments else "ok"
                self.append(e.ActionStarted(name, subject, name == "bash"))
                self.append(e.Observed(str(arguments.get("out", "done")), status, name, subject))

    def of(self, kind):
        return [record for record in self.records if isinstance(record, kind)]

    @property
    def route(self):
        return [record.state for record in self.of(e.StateOpened) if record.unit]

    @property
    def ended(self):
        return self.state.unit.ended

    def text(self, call=-1):
        return "\n".join(message.text for message in self.tapes[call].messages)
