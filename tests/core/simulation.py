"""The core with no world around it: every tool echoes, and checks exit as they are told to."""

import itertools
import json
from datetime import UTC, datetime

from msgspec.structs import replace

from skein_core import apply, decide, fold
from skein_core import events as e
from skein_core.evidence.conventions import role_of
from skein_core.journal import codec
from skein_core.rules import effects
from skein_core.rules.wording import reworded
from skein_core.tape.render import Renderer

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
    """A tool's result is its `out` argument, and it fails if it is given `fail`.

    An edit changes its `path`, and a command its `changes`. A trial fails without the changes.
    """

    def __init__(self, exits=(), operation="task", strict=False, **config):
        self.records, self.states, self.tapes = [], [], []
        self.state = fold([])
        self.exits = itertools.chain(exits, itertools.repeat(0))
        self.render = Renderer()
        self.answers = iter(())  # to requests for approval; with none left, nothing is asked
        self.version = 0  # of the files
        self.changed = set()  # since the last checkpoint
        self.changes = {}  # since the start
        self.append(e.SessionStarted("s", "/w"), e.Configured(strict=strict, **config), e.LaidOut())
        self.append(reworded(self.state, TOOLS), e.UserSaid("Do it.", operation=operation))

    def append(self, *events):
        for event in events:
            record = codec.stamp(self.state, event, datetime(2030, 1, 1, tzinfo=UTC))
            self.records.append(record)
            self.state = apply(self.state, record)
            self.states.append(self.state)

    def run(self, *replies, steps=None):
        """Until the core is done, wants a reply that there is not, or has taken `steps`."""
        replies = list(replies)
        for step in range(20_000):
            if step == steps:
                return self
            match decide(self.state, self.render):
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
        model = self.state.config.model
        return replace(step, tape=tape.digest, size=tape.size, model=model)

    def _perform(self, effect):
        match effect:
            case effects.Append(events):
                self.append(*events)
            case effects.Probe():
                self.append(e.Probed("Workspace: /w"))
            case effects.TakeCheckpoint():
                self._checkpoint()
            case effects.Compare():
                self.append(e.Compared(tuple(self.changes.values()), had_tests=True))
            case effects.Inspect():
                self.append(e.Inspected())
            case effects.RunTrial(trial):
                self.append(e.TrialStarted(trial.command, trial.files))
                code = int(trial.files in ("old_code", "start", "broken"))
                self.append(e.TrialFinished(trial.command, trial.files, code))
            case effects.RunCheck(check, _, baseline):
                self._first_checkpoint()
                self.append(replace(self._checked(check), baseline=baseline))
            case effects.RunCheckCall(effects.RunTool(resumes=True) as shell):
                self._perform(shell)
            case effects.RunCheckCall(shell, check, adopts, remark) if self._may_run(shell):
                self._first_checkpoint()
                self.append(e.ActionStarted("check", check.command, True, as_check=True))
                self.append(*[e.CheckChosen(check)] * adopts)
                self.append(run := replace(self._checked(check), called=True))
                status = "error" if run.exit_code else "ok"
                self.append(e.Observed(run.output + remark, status, "check", check.command))
            case effects.AskApproval():
                self.append(e.ApprovalAnswered(next(self.answers, "once")))
            case effects.AskUser(question):
                self.append(e.Observed("Blue.", "ok", "ask", question, keep=True))
            case effects.RunTool(resumes=True):
                self.append(*[e.Resumed(takes_over=True)] * bool(self._may_run(effect)))
            case effects.RunTool(name, arguments, subject) if self._may_run(effect):
                self._run(name, arguments, subject)

    def _checkpoint(self):
        self.append(e.Checkpointed("c", str(self.version), tuple(sorted(self.changed))))
        self.changed.clear()

    def _first_checkpoint(self):
        if self.state.unit.number and not self.state.unit.files.checkpointed_at:
            self._checkpoint()

    def _may_run(self, call):
        if not call.approved and call.name in ("bash", "check") and next(self.answers, None):
            return self.append(e.ApprovalAsked(call.name, call.subject, "It may write."))
        return True

    def _checked(self, check):
        code = next(self.exits)
        self.changed.update(check.command.split(" > ")[1:])
        return e.CheckFinished(check, code, f"said {code}", str(self.version))

    def _run(self, name, arguments, subject):
        writes = name in ("edit", "write", "append") and "fail" not in arguments
        path = arguments.get("path", "a.py") if writes else arguments.get("changes")
        if name != "read":
            self._first_checkpoint()
        if path:
            self.changes[path] = e.Change(path, "edited", role_of(path), rewritten=True)
            self.version += 1
            self.changed.add(path)
        status = "error" if "fail" in arguments else "ok"
        file = e.FileUse(path, str(self.version), wrote=True) if writes else None
        self.append(e.ActionStarted(name, subject, name == "bash"))
        self.append(e.Observed(str(arguments.get("out", "done")), status, name, subject, file=file))

    def say(self, text, *replies, **more):
        self.append(e.UserSaid(text, **more))
        return self.run(*replies)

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
