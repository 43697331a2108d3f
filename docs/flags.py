"""Writes the commands and flags in reference.md from the command line's own definitions."""

import re
from collections.abc import Iterator
from pathlib import Path

import click

from skein_cli.main import skein

PAGE = Path(__file__).with_name("reference.md")


def commands(
    command: click.Command = skein, path: str = "skein"
) -> Iterator[tuple[str, click.Command]]:
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if child := command.get_command(context, name):
                yield from commands(child, f"{path} {name}")


def options(command: click.Command) -> dict[str, str]:
    """Each option as it is typed, with its help."""
    found = {}
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            takes_value = option.metavar or not option.is_flag
            value = option.make_metavar(click.Context(command)) if takes_value else ""
            value = value.replace("INTEGER RANGE", "N").replace("|", ",")
            found[f"{max(option.opts, key=len)} {value}".strip()] = option.help or ""
    return found


def shared_options() -> dict[str, dict[str, str]]:
    by_path = dict(commands())
    model = options(by_path["skein models"])
    work = {
        typed: text
        for typed, text in options(skein).items()
        if typed in options(by_path["skein acp"]) and typed not in model
    }
    return {"WORK-OPTIONS": work, "MODEL-OPTIONS": model}


def usage(path: str, command: click.Command, shared: dict[str, dict[str, str]]) -> str:
    own = list(options(command))
    for name, group in shared.items():
        if set(group) <= set(own):
            own = [typed for typed in own if typed not in group] + [name]
    arguments = [
        each.make_metavar(click.Context(command))
        for each in command.params
        if isinstance(each, click.Argument)
    ]
    if command is skein:
        arguments = ["[DIR]", "[REQUEST]"]
    return " ".join([path, *arguments, *(f"[{typed}]" for typed in own)])


def text() -> str:
    shared = shared_options()
    lines = ["<!-- flags: written by `make generated` -->", "```text"]
    for path, command in commands():
        if command is skein or not isinstance(command, click.Group):
            lines.append(usage(path, command, shared))
    for name, group in shared.items():
        lines += ["", name]
        lines += [f"  {typed:<25} {about}" for typed, about in group.items()]
    return "\n".join([*lines, "```", "<!-- /flags -->"])


if __name__ == "__main__":
    PAGE.write_text(re.sub(r"(?s)<!-- flags.*?/flags -->", lambda _: text(), PAGE.read_text()))
