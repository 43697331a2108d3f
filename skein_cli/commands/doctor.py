"""`skein doctor`: whether a task could run here, and the cure where it could not."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Literal

import anyio
import click

from skein_cli.commands.auth import key_hint
from skein_cli.options import connection_options
from skein_cli.providers.connection import choose, known_keys, resolve
from skein_cli.providers.trial import Finding, try_model
from skein_llm.presets import PRESETS
from skein_runtime.config import settings
from skein_runtime.config.folders import data_dir
from skein_runtime.config.settings import Given, Settings
from skein_runtime.errors import SkeinError
from skein_runtime.shell import sandbox
from skein_runtime.shell.output import plain
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets

PROGRAM_SECONDS = 10


@click.command()
@connection_options
def doctor(env_file: Path | None, **flags: object) -> None:
    """Check the programs, the settings, the key and the model. Exits 1 on a failure."""
    failed, secrets = False, Secrets()
    for verdict, subject, text in _findings(flags, env_file, secrets):
        colour = {"ok": "green", "note": "yellow", "FAIL": "red"}[verdict]
        label = click.style(f"{verdict:<5}", fg=colour)
        click.echo(f"{label} {subject:<17}{plain(secrets.mask(text))}")
        failed |= verdict == "FAIL"
    if failed:
        raise SystemExit(1)


def _findings(
    flags: Mapping[str, object], env_file: Path | None, secrets: Secrets
) -> Iterator[Finding]:
    yield _program("bash", "FAIL", "Install bash: every command runs in it.")
    yield _program("git", "FAIL", "Install git: checkpoints and undo need it.")
    yield _program("rg", "note", "Optional: install ripgrep for faster searches.")
    if problem := sandbox.problem():
        yield Finding("note", "sandbox", f"Optional, for --sandbox. {problem}")
    else:
        yield Finding("ok", "sandbox", "available")
    yield _trials()
    yield _data_folder()
    try:
        found = settings.load(flags, env_file)
        secrets.add(known_keys(found))
        yield from _settings(found)
        connection = resolve(found)
    except SkeinError as error:
        yield Finding("FAIL", "settings", str(error))
    else:
        yield from anyio.run(try_model, connection)


def _program(name: str, verdict: Literal["note", "FAIL"], cure: str) -> Finding:
    if not (path := shutil.which(name)):
        return Finding(verdict, name, f"Not on PATH. {cure}")
    try:
        printed = subprocess.check_output(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=PROGRAM_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return Finding(verdict, name, f"{path} does not run. {cure}")
    return Finding("ok", name, printed.decode(errors="replace").partition("\n")[0])


def _trials() -> Finding:
    """For the current folder, since a workspace's own file system can be the obstacle."""
    try:
        with closing(Shell(Path.cwd(), Secrets())) as shell:
            copies = shell.copies
    except OSError as error:
        return Finding("note", "trials", f"They need a temporary folder: {error}.")
    if copies.problem:
        return Finding("note", "trials", copies.problem)
    kind = "a copy at another path" if copies.no_overlay else "an overlay of this folder"
    guard, keeps_from = copies.guard.name, copies.guard.keeps_from
    limits = {
        "all": f"guarded by {guard}",
        "files": f"guarded by {guard}. That cannot keep them from your servers, so no probes run",
        "nothing": "with no guard. So Skein asks first, and no probes run",
    }
    text = f"in {kind}, {limits[keeps_from]}. {copies.no_overlay}".strip()
    return Finding("ok" if keeps_from == "all" else "note", "trials", text)


def _data_folder() -> Finding:
    folder = data_dir()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"a full disk fails only here")
    except OSError as error:
        cure = "Mend it, or set SKEIN_DATA_DIR to another folder."
        return Finding("FAIL", "data folder", f"Cannot write in {folder}: {error.strerror}. {cure}")
    return Finding("ok", "data folder", str(folder))


def _settings(found: Settings) -> Iterator[Finding]:
    choice = choose(found)
    preset = PRESETS.get(choice.provider.value)
    own_url = Given(preset.base_url, "the preset") if preset and preset.base_url else None
    rows = {
        "provider": choice.provider,
        "model": choice.model,
        "base URL": choice.base_url or own_url,
        "key": Given(key_hint(choice.key.value), choice.key.source) if choice.key else None,
        "transport": choice.transport,
        "context window": found.context_window,
        "max turns": found.turns,
        "max tokens": found.max_tokens,
        "temperature": found.temperature,
        "reasoning effort": choice.effort,
    }
    for name, given in rows.items():
        yield Finding("ok", name, f"{given.value}, from {given.source}" if given else "not set")
