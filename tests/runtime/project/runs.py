"""What the tests of a project's set-up share."""

import json

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel, call
from skein_runtime.extensions import mcp_config
from skein_runtime.permissions.policy import project_of
from skein_runtime.project.setup import read_parts
from skein_runtime.project.trust import offers


def put(folder, name, text, mode=0o644):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(mode)
    return path


def trust(workspace):
    parts, files = read_parts(workspace, print), mcp_config.of_project(workspace, print)
    for offer in offers(parts, files, workspace):
        offer.store(project_of(workspace))


def configure(workspace, text, trusted=True):
    put(workspace, ".skein/config.toml", text)
    if trusted:
        trust(workspace)


def hook(workspace, event, command, matcher="", trusted=True, **more):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command} | more]}
    put(workspace, ".claude/settings.json", json.dumps({"hooks": {event: [group]}}))
    if trusted:
        trust(workspace)


def bash(command):
    return call("bash", command=command)


def write(path, content="x\n"):
    return call("write", path=path, content=content)


class Answers:
    def __init__(self, *answers):
        self.answers, self.asked = list(answers), []

    async def approve(self, question):
        self.asked.append(question)
        return e.ApprovalAnswered(self.answers.pop(0))

    async def answer(self, question):
        return None


class Run:
    """After its steps, the model says that it is done as often as it is asked."""

    def __init__(self, workspace, *steps, request="Work.", **options):
        self.model = ScriptedModel([*steps, *["Done."] * 12])
        options = {"yes": True, "trials": False} | options
        with Agent(self.model, workspace, **options) as agent:
            self.result = agent.run_sync(request)
        self.folder, self.records = agent.folder, agent.records
        self.results = self.all(e.Observed)
        self.statuses = [result.status for result in self.results]
        self.warnings = "\n".join(warning.text for warning in self.all(e.Warned))
        self.told = "\n".join(message.text for message in self.model.tapes[-1].messages)

    def all(self, kind):
        return [record for record in self.records if isinstance(record, kind)]
