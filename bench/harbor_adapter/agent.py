"""`bench.harbor_adapter.agent:Skein` installs Skein in a task's container, and runs it there."""

import json
import shlex
from pathlib import Path

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field, field_validator

HOME = "/installed-agent"
SKEIN = f"{HOME}/venv/bin/skein"
DATA = "/tmp/skein-data"  # not among the logs, as its checkpoints copy the workspace
LOCK = Path(__file__).parents[2] / "requirements.lock"
# The task's own Python may be old, missing or the very subject of the task, so Skein brings one.
INSTALL = f"""set -e
export PATH="$PATH:{HOME}/uv" UV_UNMANAGED_INSTALL={HOME}/uv UV_PYTHON_INSTALL_DIR={HOME}/python
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | sh
uv venv --quiet --no-project --python 3.12 {HOME}/venv
uv pip install --quiet --python {HOME}/venv --constraints {HOME}/requirements.lock"""
# Each child that `delegate` started has a journal, and so a trajectory, of its own.
EXPORT = f"""cp -R {DATA}/sessions "$LOGS/"
{SKEIN} export last --format atif --output "$LOGS/exports/parent.json"; status=$?
for child in {DATA}/sessions/*/children/*; do
    [ ! -d "$child" ] || {SKEIN} export "$child" --format atif \\
        --output "$LOGS/exports/child-$(basename "$child").json" || status=$?
done
chmod -R a+rX "$LOGS/sessions" "$LOGS/exports"
exit $status"""


class Options(InstalledAgentOptions):
    source: str = Field(description="The path of Skein's wheel, or git+URL.")

    @field_validator("source")
    @classmethod
    def _not_a_name(cls, source: str) -> str:
        """The name `skein` on PyPI is another project's."""
        if source.startswith("git+") or (source.endswith(".whl") and Path(source).is_file()):
            return source
        raise ValueError(f"{source} is neither git+URL nor a wheel. `uv build --wheel` makes one.")


class Skein(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True)
    options_model = Options
    options: Options

    @staticmethod
    def name() -> str:
        return "skein"

    def get_version_command(self) -> str:
        return f"{SKEIN} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        await environment.upload_file(LOCK, f"{HOME}/requirements.lock")
        source = self.options.source
        if not source.startswith("git+"):
            source = f"{HOME}/{Path(source).name}"
            await environment.upload_file(self.options.source, source)
        await self.exec_as_root(environment, f"{INSTALL} {shlex.quote(source)}")

    @with_prompt_template
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        """Harbor itself passes on the job's `env`, with the key and any SKEIN_* setting."""
        logs, env = shlex.quote(str(self.environment_logs_dir)), {"SKEIN_DATA_DIR": DATA}
        model = ["--model", self.model_name] if self.model_name else []
        command = shlex.join([SKEIN, "run", "--yes", *model, "--", instruction])
        # Exit 1 is the outcome `failed`: an honest end of the work, which the verifier will judge.
        work = f"{command} </dev/null 2>&1 | tee {logs}/skein.txt || [ $? = 1 ]"
        try:
            await self.exec_as_agent(environment, work, env=env)
        finally:  # also when Harbor's time is up
            exported = await environment.exec(f"exec 2>&1; LOGS={logs}; {EXPORT}", env=env)
            if exported.return_code:
                self.logger.warning("A trajectory is missing: %s", exported.stdout)

    def populate_context_post_run(self, context: AgentContext) -> None:
        exports = self.logs_dir / "exports"
        if not (exports / "parent.json").exists():
            return
        trajectory = _read(exports / "parent.json")
        trajectory.subagent_trajectories = [*map(_read, sorted(exports.glob("child-*")))] or None
        text = json.dumps(trajectory.to_json_dict(), indent=2)
        (self.logs_dir / "trajectory.json").write_text(text, encoding="utf-8")
        if totals := trajectory.final_metrics:  # the parent's totals count its children's calls
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_cache_tokens = totals.total_cached_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd


def _read(path: Path) -> Trajectory:
    trajectory = Trajectory.model_validate_json(path.read_bytes())
    trajectory.trajectory_id = trajectory.session_id
    return trajectory
