"""`/jobs`: the session's background commands."""

from contextlib import suppress

import anyio

from skein_core.clips import one_line
from skein_runtime.dialogue.slash import Dialogue, Response
from skein_runtime.errors import SkeinError
from skein_runtime.shell.jobs import Job


async def jobs(dialogue: Dialogue, argument: str) -> Response:
    return Response(await _list_or_stop(dialogue.agent.engine.workspace.shell.jobs, argument))


async def _list_or_stop(jobs: list[Job], argument: str) -> str:
    numbered = {str(number): job for number, job in enumerate(jobs, 1)}
    match argument.lower().split():
        case []:
            return _listing(numbered)
        case ["stop", "all"]:
            return await _stop({n: job for n, job in numbered.items() if job.exit_code is None})
        case ["stop", *numbers] if numbers:
            if unknown := [number for number in numbers if number not in numbered]:
                raise SkeinError(f"There is no job {one_line(unknown[0], 20)}. /jobs lists them.")
            return await _stop({number: numbered[number] for number in numbers})
    raise SkeinError("Usage: /jobs, /jobs stop N, or /jobs stop all.")


def _listing(jobs: dict[str, Job]) -> str:
    lines = []
    for number, job in jobs.items():
        state = "running" if job.exit_code is None else f"exit {job.exit_code}"
        lines.append(f"{number:>2}  {state:9} {one_line(job.command, 200)}")
        if job.exit_code is None:
            with suppress(OSError):  # a command may remove its log
                if last := job.log.read_text("utf-8", "replace").strip().rpartition("\n")[2]:
                    lines.append(f"    output    {one_line(last, 200)}")
        lines.append(f"    log       {job.log}")
    if any(job.exit_code is None for job in jobs.values()):
        lines.append("/jobs stop N stops one, and /jobs stop all every one.")
    return "\n".join(lines) or "No command has run in the background."


async def _stop(jobs: dict[str, Job]) -> str:
    running = {number for number, job in jobs.items() if job.exit_code is None}
    async with anyio.create_task_group() as tasks:  # each may take its time to shut down
        for number in running:
            tasks.start_soon(anyio.to_thread.run_sync, jobs[number].stop)
    lines = []
    for number, job in jobs.items():
        result = "is stopped" if number in running else "had ended already"
        if job.exit_code is None:
            result = "was killed, but a process that it started still runs"
        lines.append(f"Job {number} {result}: {one_line(job.command, 200)}")
    return "\n".join(lines) or "No background command is running."
