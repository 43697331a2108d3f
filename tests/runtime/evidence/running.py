"""One scripted request, and what the engine ran for it."""

from skein_core import events as e
from skein_runtime import Agent, ScriptedModel


class Run:
    """Every step of the script must be asked for, and no more."""

    def __init__(self, workspace, *steps, **options):
        model = ScriptedModel(steps)
        with Agent(model, workspace, **{"yes": True} | options) as agent:
            self.result = agent.run_sync("Mend it.")
        self.folder, self.records = agent.folder, agent.records
        assert len(model.tapes) == len(steps) and self.result.outcome != "stopped"
        self.told = "\n".join(message.text for message in model.tapes[-1].messages)
        self.verdict = self.result.verdict, self.result.outcome, self.result.evidence
        self.receipt, self.summary = str(self.result.receipt), self.result.receipt.summary
        self.tests = self.result.tests
        self.trials = [(r.files, r.exit_code) for r in self.all(e.TrialFinished)]

    def all(self, kind):
        return [record for record in self.records if isinstance(record, kind)]

    def runs_of(self, command):
        return runs_of(self.records, command)


def runs_of(records, command):
    """In the workspace and in side copies."""
    checks = [r.check.command for r in records if isinstance(r, e.CheckFinished)]
    return [*checks, *(r.command for r in records if isinstance(r, e.TrialStarted))].count(command)
