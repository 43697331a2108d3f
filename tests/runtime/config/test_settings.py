import json
import os

import pytest

from skein_runtime.config import settings
from skein_runtime.config.settings import auth_path, config_path, load
from skein_runtime.errors import SkeinError

CONFIG = '{\n  "version": 1,\n  "provider": "custom",\n  "baseURL": "http://h/v1"\n}\n'


def save(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_flag_beats_the_environment_which_beats_the_env_file(tmp_path, monkeypatch):
    assert load({}).max_turns == 200
    file = save(tmp_path / "vars", "SKEIN_MAX_TURNS=3\n")
    assert load({}, file).turns.source == f"SKEIN_MAX_TURNS in {file}"
    assert "SKEIN_MAX_TURNS" not in os.environ
    monkeypatch.setenv("SKEIN_MAX_TURNS", " ")
    assert load({}, file).max_turns == 3
    monkeypatch.setenv("SKEIN_MAX_TURNS", "4")
    assert load({"max_turns": None}, file).max_turns == 4
    assert load({"max_turns": 5}, file).max_turns == 5


def test_the_env_file_of_a_workspace_is_not_read_unasked(workspace, monkeypatch):
    save(workspace / ".env", "SKEIN_API_URL=http://h/v1\n")
    monkeypatch.chdir(workspace)
    assert load({}).environment.base_url is None


def test_an_env_file_works_as_people_write_it(tmp_path):
    text = "\ufeffexport SKEIN_MODEL = 'a b' # mine\r\n\r\nskein_temperature=0\r\n"
    found = load({}, save(tmp_path / "vars", text))
    assert (found.environment.model.value, found.temperature.value) == ("a b", 0)


@pytest.mark.parametrize("line", ['KEY="sk-secret', "sk-secret", "KEY: sk-secret"])
def test_a_bad_line_of_an_env_file_is_named_but_not_shown(tmp_path, line):
    with pytest.raises(SkeinError, match="line 3") as caught:
        load({}, save(tmp_path / "vars", f"A=1\n\n{line}\n"))
    assert "secret" not in str(caught.value)


def test_a_missing_env_file_is_named(tmp_path):
    with pytest.raises(SkeinError, match=r"Cannot read .*absent"):
        load({}, tmp_path / "absent")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CONFIG.replace("\n", "\r\n"),
        CONFIG.replace("custom", " CUSTOM"),
        CONFIG.replace("baseURL", "base_url").replace("provider", "Provider"),
        CONFIG.replace("/v1", "/v1/"),
        CONFIG.replace("http://h/v1", "HTTP://H/v1/chat/completions/"),
    ],
)
def test_a_config_file_works_as_people_write_it(text):
    save(config_path(), text)
    config = load({}).config
    assert (config.provider.value, config.base_url.value) == ("custom", "http://h/v1")


def test_empty_files_set_nothing():
    save(config_path(), "")
    save(auth_path(), "\ufeff\r\n")
    assert (load({}).config.provider, load({}).logins) == (None, {})


@pytest.mark.parametrize(
    ("path", "content", "named"),
    [
        (config_path, '{\n  "model": "a"\n  "provider": "b"}', "line 3, column 3"),
        (config_path, '{"version": 2}', "version in"),
        (config_path, '{"model": 4}', "model in"),
        (config_path, "[]", "JSON object"),
        (config_path, "[" * 100_000, "no usable settings"),
        (config_path, " " * 1_000_001, "1,000,000"),
        (config_path, CONFIG.encode("utf-16"), "UTF-8"),
        (auth_path, '{"providers": {"groq": {"apiKey": sk-secret}}}', "line 1, column 35"),
        (auth_path, '{"providers": {"groq": "sk-secret"}}', "providers.groq in"),
        (auth_path, '{"providers": {"groq": {"apiKey": ["sk-secret"]}}}', "groq.apiKey in"),
        (auth_path, '{"providers": ["sk-secret"]}', "providers in"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | bytes) else value.__name__,
)
def test_a_broken_file_is_named_with_the_place_and_never_overwritten(path, content, named):
    before = save(path(), content).read_bytes()
    for act in (lambda: load({}), lambda: settings.store("groq", "new", None, None)):
        with pytest.raises(SkeinError, match=named) as caught:
            act()
        assert str(path()) in str(caught.value)
        assert "secret" not in str(caught.value)
    assert path().read_bytes() == before
    assert config_path().exists() != auth_path().exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SKEIN_MAX_TURNS", "0"),
        ("SKEIN_MAX_TURNS", "²"),
        ("SKEIN_MAX_TOKENS", "8k"),
        ("SKEIN_TEMPERATURE", "nan"),
        ("SKEIN_TEMPERATURE", "0,7"),
        ("SKEIN_MODEL", "one\ntwo"),
        ("SKEIN_API_URL", "localhost:8080"),
        ("SKEIN_API_URL", "http://h:port/v1"),
        ("SKEIN_API_URL", "http://[::1/v1"),
        ("SKEIN_API_URL", "https://me:secret@h/v1"),
        ("SKEIN_API_URL", "https://h/v1?key=secret"),
    ],
)
def test_a_bad_value_is_named_by_its_source(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(SkeinError, match=f"^{name} must") as caught:
        load({})
    assert "secret" not in str(caught.value)


def test_storing_keeps_unknown_fields_and_links_and_is_private(tmp_path):
    target = save(tmp_path / "dotfiles.json", '{"theme": {"MODEL": null}, "model": "old"}')
    config_path().parent.mkdir()
    config_path().symlink_to(target)
    save(auth_path(), '{"x": 1, "providers": {"Groq": {"apiKey": "old", "y": 2}, "z": {}}}')
    settings.store("groq", "new", None, None)
    assert json.loads(target.read_text()) == {
        "version": 1,
        "theme": {"MODEL": None},
        "provider": "groq",
    }
    assert json.loads(auth_path().read_text()) == {
        "version": 1,
        "x": 1,
        "providers": {"groq": {"apiKey": "new", "y": 2}, "z": {}},
    }
    assert auth_path().stat().st_mode & 0o777 == 0o600
    assert os.listdir(auth_path().parent) == ["auth.json"]


def test_printing_the_settings_shows_no_key(monkeypatch):
    monkeypatch.setenv("SKEIN_API_KEY", "sk-secret-1")
    settings.store("groq", "sk-secret-2", None, None)
    assert "secret" not in repr(load({}))
