"""The agents that are compared: how each is installed, and how it is started on a task."""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from attrs import frozen

CACHE = Path.home() / ".cache" / "skein-bench"
SKEIN = Path(sys.executable).with_name("skein")
AGENTS = ("skein", "skein-strict", "skein-litellm", "pi", "codex", "opencode", "mini-swe-agent")
VERSIONS = {"pi": "1.11.0", "codex": "0.177.4", "opencode": "1.19.5", "mini-swe-agent": "2.4.6"}
NODE = "22.24.0"  # installed beside pi, which needs 22.19 or newer
CPU = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
# A peer's packages, and patterns for the files in node_modules that make up its command.
NPM = {
    "pi": (
        (f"node-linux-{CPU}@{NODE}", f"@earendil-works/pi-coding-agent@{VERSIONS['pi']}"),
        ("node-linux-*/bin/node", ".bin/pi"),
    ),
    "codex": ((f"@openai/codex@{VERSIONS['codex']}",), ("@openai/codex-*/vendor/*/bin/codex",)),
    "opencode": ((f"opencode-linux-{CPU}@{VERSIONS['opencode']}",), ("opencode-*/bin/opencode",)),
}
LITELLM = "litellm==1.114.2"  # the release in requirements.lock, so both sides pay the same for it
# The hosted providers that the mock can stand in for, and pi's name for the API of each.
PI_APIS = {
    "anthropic": "anthropic-messages",
    "openai": "openai-responses",
    "openrouter": "openai-completions",
}


@frozen
class Provider:
    """An endpoint, whose `url` ends in /v1."""

    url: str
    model: str = "mock"
    key: str = "x"
    window: int = 1_000_000
    name: str = ""  # one of PI_APIS, for Skein and pi; without it, plain Chat Completions


@frozen
class Launch:
    """Run it in the workspace, with this environment alone and no standard input."""

    argv: list[str]
    env: dict[str, str]


def install(agent: str) -> list[str]:
    """The agent's command. A peer is fetched on first use, so call this before `isolate`."""
    if agent not in VERSIONS:
        return [str(SKEIN)]
    folder = CACHE / f"{agent}-{VERSIONS[agent]}"
    folder.mkdir(parents=True, exist_ok=True)
    if agent in NPM:
        packages, files = NPM[agent]
        patterns = [f"node_modules/{file}" for file in files]
        # Without install scripts, no code of a peer runs while the network is still open.
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
        commands = [["npm", "install", "--prefix", str(folder), *flags, *packages]]
    else:
        patterns = ["bin/mini"]
        commands = [
            [sys.executable, "-m", "venv", str(folder)],
            [f"{folder}/bin/pip", "install", "--quiet", f"{agent}=={VERSIONS[agent]}", LITELLM],
        ]
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            print(f"Installing {agent} {VERSIONS[agent]} in {folder}", file=sys.stderr)
            for command in commands:
                subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
            (folder / "installed").touch()
    command = [str(path) for pattern in patterns for path in folder.glob(pattern)]
    if len(command) != len(patterns):
        raise FileNotFoundError(f"{agent} is incomplete. Delete {folder} to install it again.")
    return command


def launch(
    agent: str, task: str, home: Path, provider: Provider, *options: str, resume: bool = False
) -> Launch:
    """Write the agent's settings into `home`, and say how to run it unattended on the task."""
    program, env = install(agent), _environment(home)
    if resume:
        options += ("resume", "--last") if agent == "codex" else ("--continue",)
    match agent:
        case "skein" | "skein-litellm" | "skein-strict":
            argv = [*program, "run", "--yes", *_skein_options(agent, provider)]
            env |= {"SKEIN_API_KEY": provider.key}
        case "pi":
            argv, env = [*program, "-p"], env | _pi(home, provider)
        case "codex":
            argv, env = [*program, "exec", "--strict-config"], env | _codex(home, provider)
        case "opencode":
            argv, env = [*program, "run"], env | _opencode(home, provider)
        case "mini-swe-agent":
            argv = [*program, "-m", f"openai/{provider.model}", "-y", "--exit-immediately"]
            return Launch([*argv, *options, "-t", task], env | _mini(provider))
        case _:
            raise ValueError(f"There is no agent {agent!r}. Use {', '.join(AGENTS)}.")
    return Launch([*argv, *options, task], env)


def pi_tui(home: Path, provider: Provider) -> Launch:
    """pi's interactive screen, which needs a terminal."""
    return Launch(install("pi"), _environment(home) | _pi(home, provider))


def isolate() -> bool:
    """Start this program again in a network namespace with only loopback, which its mock and
    its agents then share. Returns once inside one, or False where none can be made."""
    if os.environ.get("SKEIN_BENCH_ISOLATED"):
        return True
    if not (prefix := _namespace()):
        return False
    sys.stdout.flush()
    argv = [*prefix, sys.executable, *sys.orig_argv[1:]]
    os.execvpe(argv[0], argv, os.environ | {"SKEIN_BENCH_ISOLATED": "1"})


def _namespace() -> list[str]:
    if shutil.which("unshare"):
        for flags in ("-n", "-rn"):  # the second is for a user who is not root
            prefix = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
    return []


def _environment(home: Path) -> dict[str, str]:
    """No key, proxy or setting of whoever runs the benchmark reaches an agent."""
    return {
        "HOME": str(home),
        "PATH": f"{SKEIN.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "SHELL": shutil.which("bash") or "/bin/sh",
        "LANG": "C.UTF-8",
        "DO_NOT_TRACK": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _skein_options(agent: str, provider: Provider) -> list[str]:
    options = ["--base-url", provider.url, "--context-window", str(provider.window)]
    if not provider.name:
        transport = "litellm" if agent == "skein-litellm" else "direct"
        options += ["--model", provider.model, "--transport", transport]
        return [*options, "--strict"] if agent == "skein-strict" else options
    # With the provider's default model and transport, so that its price is looked up as for a user.
    options += ["--provider", provider.name]
    if provider.name == "openai":  # which has this transport by default only at its own URL
        options += ["--transport", "responses"]
    return options


def _pi(home: Path, provider: Provider) -> dict[str, str]:
    api = PI_APIS.get(provider.name, "openai-completions")
    url = provider.url.removesuffix("/v1") if provider.name == "anthropic" else provider.url
    entry = {"baseUrl": url, "api": api, "apiKey": provider.key}
    models = [{"id": provider.model, "contextWindow": provider.window}]
    _write(home / ".pi/agent/models.json", {"providers": {"mock": entry | {"models": models}}})
    defaults = {"defaultProvider": "mock", "defaultModel": provider.model}
    _write(home / ".pi/agent/settings.json", defaults)
    # pi has Node.js keep its compiled code, by default in the machine's temporary folder.
    return {"PI_OFFLINE": "1", "NODE_COMPILE_CACHE": str(home / ".cache/node")}


def _codex(home: Path, provider: Provider) -> dict[str, str]:
    """Codex speaks only the Responses API. Like the other agents, it runs without a sandbox."""
    entry = {"name": "mock", "base_url": provider.url, "env_key": "MOCK_API_KEY"}
    # What calls home: the catalogues of apps, plugins and models, and updates.
    online = ("apps", "plugins", "api_key_model_discovery", "model_catalog_lookup")
    settings = {
        "model": provider.model,
        "model_provider": "mock",
        "model_context_window": provider.window,
        "sandbox_mode": "danger-full-access",
        "approval_policy": "never",
        "allow_login_shell": False,  # which would run the machine's profile and replace PATH
        "web_search": "disabled",
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        "otel.metrics_exporter": "none",
        **{f"features.{name}": False for name in (*online, "daemon_updates")},
        **{f"model_providers.mock.{key}": value for key, value in entry.items()},
    }
    (home / ".codex").mkdir(exist_ok=True)
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    (home / ".codex/config.toml").write_text("".join(lines), encoding="utf-8")
    return {"MOCK_API_KEY": provider.key}


def _opencode(home: Path, provider: Provider) -> dict[str, str]:
    entry = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": provider.url, "apiKey": provider.key},
        "models": {provider.model: {"limit": {"context": provider.window, "output": 8192}}},
    }
    settings = {
        "model": f"mock/{provider.model}",
        "autoupdate": False,
        "share": "disabled",
        "enabled_providers": ["mock"],
        "provider": {"mock": entry},
    }
    _write(home / ".config/opencode/opencode.json", settings)
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    npm = {"npm_config_offline": "true", "npm_config_registry": provider.url}
    return {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches} | npm


def _mini(provider: Provider) -> dict[str, str]:
    return {
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "OPENAI_API_BASE": provider.url,
        "OPENAI_API_KEY": provider.key,
        "LITELLM_OFFLINE_MODE": "true",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }


def _write(path: Path, settings: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings), encoding="utf-8")
