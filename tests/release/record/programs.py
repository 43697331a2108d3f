"""The release's samples, word for word, and the names that it promised."""

import importlib
import inspect
import re
import shutil
from pathlib import Path

import click

import skein_core
from skein_cli import main
from skein_runtime.slash import COMMANDS
from tests.release.reading import FIXTURES, parameters
from tests.release.record.saving import save_json

CHECKOUT = Path(skein_core.__file__).resolve().parent.parent
# The methods that docs/library.md describes.
METHODS = {
    "skein_runtime.Agent": "run stream run_sync steer interrupt listen result close",
    "skein_core.Session": "state_at tape tape_at tapes calls tools states",
}


def names():
    for package in ("skein_core", "skein_runtime", "skein_llm"):
        module = importlib.import_module(package)
        yield from ((f"{package}.{name}", getattr(module, name)) for name in module.__all__)


def signatures():
    for name, value in names():
        if callable(value) and not getattr(value, "_is_protocol", False):
            yield name, value
        yield from ((f"{name}.{m}", getattr(value, m)) for m in METHODS.get(name, "").split())
    for name, value in inspect.getmembers(skein_core.events, inspect.isclass):
        if value.__module__ == skein_core.events.__name__:
            yield f"skein_core.events.{name}", value


def commands(command, *words):
    context = click.Context(command)
    options = (option for option in command.params if isinstance(option, click.Option))
    flags = {}
    for option in options:
        flags |= {flag: [*getattr(option.type, "choices", ())] for flag in option.opts}
    yield " ".join(words), flags
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, name), *words, name)


def record(root):
    for name in ("embed", "frontend"):
        shutil.copyfile(CHECKOUT / f"examples/{name}.py", FIXTURES / f"programs/{name}.txt")
    samples = re.findall(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/library.md").read_text())
    (FIXTURES / "programs/library.txt").write_text("\n".join(samples))
    exported = {}
    for name, _ in names():
        package, _, name = name.partition(".")
        exported.setdefault(package, []).append(name)
    interface = {
        "exported": exported,
        "parameters": {name: parameters(v) for name, v in signatures() if _has_signature(v)},
        "commands": dict(commands(main.skein)),
        "dialogue": {"commands": [command.name for command in COMMANDS]},
    }
    save_json("interface", interface)


def _has_signature(value):
    return not (inspect.isclass(value) and value.__init__ is Exception.__init__)
