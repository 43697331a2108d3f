"""The manual's links lead somewhere, what it tells the reader to type exists, and its samples work.

The SQL sample runs in tests/cli/exports/test_export.py.
"""

import json
import re
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt
from markdown_it.token import Token

from docs import flags
from skein_llm.presets import PRESETS
from skein_runtime.config import settings
from skein_runtime.dialogue.slash import COMMANDS
from skein_runtime.extensions import front_matter, mcp_config
from skein_runtime.project import claude_settings, config_file
from skein_tui.conversation import OWN_COMMANDS

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = [*ROOT.glob("skein_*"), *(ROOT / name for name in ("bench", "docs", "examples", "tests"))]
MARKDOWN = sorted([*ROOT.glob("*.md"), *(file for it in FOLDERS for file in it.rglob("*.md"))])

# What looks like a slash command or a flag of Skein's, and is not.
PATHS_AND_CUSTOM_COMMANDS = {"/tmp", "/workspace", "/fix", "/git:sync"}
FLAGS_OF_OTHER_PROGRAMS = {"--build-arg", "--no-fail-fast", "--output-on-failure"}

SKEIN_COMMANDS = dict(flags.commands())


@cache
def tokens(page: Path) -> list[Token]:
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, it in enumerate(found) if it.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def samples(language: str) -> list[str]:
    found = [token for page in MANUAL for token in tokens(page)]
    return [it.content for it in found if it.type == "fence" and it.info == language]


def typed() -> Iterator[str]:
    """Each piece of code in a sentence, and each line of a sample that is for typing."""
    for page in MANUAL:
        yield from (token.content for token in tokens(page) if token.type == "code_inline")
    for language in ("", "sh", "yaml"):
        for sample in samples(language):
            yield from sample.splitlines()


def flags_of(path: str) -> set[str]:
    return {"--help"}.union(*(option.opts for option in SKEIN_COMMANDS[path].params))


def faults_in(arguments: str) -> list[str]:
    """The words after `skein` that are no command or flag of its."""
    path, words = "skein", shlex.split(arguments.split(" -- ")[0], comments=True)
    while words and f"{path} {words[0]}" in SKEIN_COMMANDS:
        path += f" {words.pop(0)}"
    is_group = any(other.startswith(f"{path} ") for other in SKEIN_COMMANDS)
    if is_group and words and re.fullmatch("[a-z]+", words[0]):
        return words[:1]
    return [word for word in words if re.match("--?[a-z]", word) and word not in flags_of(path)]


def test_every_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in MARKDOWN:
        for token in tokens(page):
            link = str(token.attrs.get("href") or token.attrs.get("src") or "")
            if link and not re.match("[a-z]+:", link):
                path, _, anchor = unquote(link).partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_command_line_names_a_command_and_its_flags():
    lines = [
        found[1] for text in typed() if (found := re.search(r"(?:^|[|…:] )skein ([^|]*)", text))
    ]
    assert len(lines) > 50
    assert {line: faults for line in lines if (faults := faults_in(line))} == {}


def test_every_flag_that_stands_alone_exists():
    shown = {found[0] for text in typed() if (found := re.match("--[a-z][a-z-]+", text))}
    assert shown.difference(*map(flags_of, SKEIN_COMMANDS)) == FLAGS_OF_OTHER_PROGRAMS


def test_the_slash_commands_are_those_that_exist():
    shown = {found[0] for text in typed() if (found := re.match("/[a-z:]+(?= |$)", text))}
    existing = {command.name for command in COMMANDS} | set(OWN_COMMANDS)
    assert shown - PATHS_AND_CUSTOM_COMMANDS == existing


def test_every_variable_is_one_that_skein_reads():
    source = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("skein_*/**/*.py"))
    names = re.findall(r"(?<![\w.])(?:SKEIN_[A-Z_]+|[A-Z_]+_API_KEY)", "\n".join(typed()))
    assert names and [name for name in names if f'"{name}"' not in source] == []


def test_the_table_of_providers_has_each_with_its_keys_and_default_model():
    rows = (ROOT / "docs/providers.md").read_text(encoding="utf-8").splitlines()
    for preset in PRESETS.values():
        cells = filter(None, (preset.id, preset.default_model, *preset.key_variables))
        wanted = [f"`{cell}`" for cell in cells]
        assert any(row.startswith("|") and all(it in row for it in wanted) for row in rows), wanted


def test_the_flags_in_the_reference_are_current():
    assert flags.text() in flags.PAGE.read_text(encoding="utf-8"), "run: make generated"


def test_the_python_samples_run_in_order(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    names = {}
    for sample in samples("python"):
        exec(sample, names)
    assert "verified" in capsys.readouterr().out and (workspace / "order.txt").exists()


@pytest.mark.parametrize("sample", samples("toml"), ids=lambda _: "config.toml")
def test_skein_reads_the_toml_samples(sample, workspace):
    assert config_file.parse(sample, workspace / "config.toml", workspace, own=False).check


@pytest.mark.parametrize("sample", samples("json"), ids=lambda text: [*json.loads(text)][-1])
def test_skein_reads_the_json_samples(sample, workspace):
    def load_settings(file: Path) -> settings.Settings:
        file.parent.mkdir(parents=True)
        file.write_text(sample)
        return settings.load({})

    match json.loads(sample):
        case {"hooks": _}:
            file = workspace / "settings.json"
            assert claude_settings.parse(sample, file, workspace, False, pytest.fail).hooks
        case {"mcpServers": servers}:
            assert all(mcp_config.parse(server).command for server in servers.values())
        case {"provider": provider}:
            assert load_settings(settings.config_path()).config.provider.value == provider
        case {"providers": providers}:
            assert load_settings(settings.auth_path()).logins.keys() == providers.keys()
        case {"agent_servers": {"Skein": {"command": command, "args": arguments}}}:
            assert " ".join([command, *arguments]) in SKEIN_COMMANDS
        case _:
            pytest.fail("This test knows no reader for the sample.")


def test_the_front_matter_samples_mean_to_skein_what_they_mean_as_yaml():
    fronts = [front_matter.split(sample)[0] for sample in samples("markdown")]
    assert fronts and all(fronts)
    for front in fronts:
        for key, value in yaml.safe_load(front).items():
            read = front_matter.items if isinstance(value, list) else front_matter.field
            assert read(front, key) == value
