"""Try the adapter in the real `harbor`, with no Docker and no key: see bench/campaign/README.md.

bubblewrap stands in for the container, and a script for the model. The argument is the source.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from harbor.agents.factory import AgentFactory
from harbor.environments.base import ExecResult
from harbor.models.agent.context import AgentContext
from harbor.models.job.config import JobConfig
from harbor.utils.trajectory_validator import TrajectoryValidator

from bench import script
from bench.apis import Reply
from bench.mock import Mock
from bench.task import load_all

OWN = ("installed-agent", "logs", "tmp", "app")
# Harbor reports its use, and its LiteLLM fetches a table of prices.
OFFLINE = {
    "HARBOR_TELEMETRY": "off",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


class StandIn:
    """This machine, read-only, with a few folders of its own that lie in `root`."""

    def __init__(self, root: Path, env: dict[str, str]) -> None:
        self.root, self.env = root, env
        self.jail = ["bwrap", "--die-with-parent", "--dev", "/dev", "--chdir", "/app"]
        for name in set(os.listdir("/")) - {"dev", *OWN}:
            self.jail += ["--ro-bind-try", f"/{name}", f"/{name}"]
        for name in OWN:
            (root / name).mkdir()
            self.jail += ["--bind", str(root / name), f"/{name}"]

    async def upload_file(self, source: Path | str, target: str) -> None:
        shutil.copy(source, self.root / target.lstrip("/"))

    async def exec(
        self, command: str, env: dict[str, str] | None = None, **_: object
    ) -> ExecResult:
        ran = subprocess.run(
            [*self.jail, "bash", "-c", command],
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        return ExecResult(stdout=ran.stdout, stderr=ran.stderr, return_code=ran.returncode)


async def rehearse(source: str, root: Path) -> None:
    job = JobConfig.model_validate(yaml.safe_load(Path(__file__).with_name("job.yaml").read_text()))
    print(f"Harbor accepts the job: {len(job.datasets[0].task_names or ())} tasks.")
    changes = {"kwargs": {"source": source}, "model_name": "mock", "env": {}}
    logs = root / "logs" / "agent"
    agent = AgentFactory.create_agent_from_config(job.agents[0].model_copy(update=changes), logs)

    # The installer is handed uv and this Python, so that it turns only to the package index.
    path = f"/tmp/bin:{sys.base_prefix}/bin:{os.environ['PATH']}"
    own = {"PATH": path, "TMPDIR": "/tmp", "UV_NO_CACHE": "1", "UV_PYTHON_DOWNLOADS": "never"}
    container = StandIn(root, os.environ | own)
    (root / "tmp" / "bin").mkdir()
    await container.upload_file(shutil.which("uv") or sys.exit("This needs uv."), "/tmp/bin/uv")
    await agent.exec_as_root(container, "uv --version")
    await agent.setup(container)
    print(f"{agent.import_path()} installed Skein {agent.version()}.")
    task, context = load_all()[0], AgentContext()
    task.prepare(root / "app")
    steps: list[script.Step] = [script.call("delegate", request="Which files are here?")]
    replies = script.replies("skein", task.request, [*steps, script.Shell(task.solution)], "Done.")
    replies[1:1] = [script.reply("skein", script.Turn((script.Shell("ls"),))), Reply("A few.")]
    with Mock(replies, keep_bodies=False) as mock:
        container.env = {"PATH": os.environ["PATH"], "HOME": "/tmp", "SKEIN_API_URL": mock.url}
        await agent.run(task.request, container, context)
    agent.populate_context_post_run(context)

    validator = TrajectoryValidator()
    assert validator.validate(logs / "trajectory.json"), validator.errors
    assert task.grade(root / "app")
    assert context.n_input_tokens == sum(call.size // 4 for call in mock.calls)
    assert list(logs.glob("sessions/*/children/*/session.jsonl"))
    parent = json.loads((logs / "trajectory.json").read_bytes())
    (child,) = parent["subagent_trajectories"]
    own, delegated = (
        [step["metrics"]["prompt_tokens"] for step in each["steps"] if step["source"] == "agent"]
        for each in (parent, child)
    )
    assert [own[0], *delegated, *own[1:]] == [call.size // 4 for call in mock.calls]
    print(
        f"Harbor accepts the trajectory, with the mock's {context.n_input_tokens} input tokens: "
        f"{len(own)} calls of the agent's own, and {len(delegated)} of its child."
    )


if __name__ == "__main__":
    os.environ.update(OFFLINE)
    with tempfile.TemporaryDirectory(prefix="harbor-") as scratch:
        asyncio.run(rehearse(sys.argv[1], Path(scratch)))
