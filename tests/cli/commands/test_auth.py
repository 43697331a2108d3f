import click
import pytest
from click.testing import CliRunner

from skein_cli.commands.auth import auth, login_interactively
from skein_cli.providers.connection import NotSetUp, resolve
from skein_llm.presets import PRESETS
from skein_runtime.config.settings import auth_path, config_path, load, store
from skein_runtime.errors import SkeinError
from tests.endpoint import Endpoint

KEY = "sk-0123456789abcdefghijWXYZ"


def run(*arguments, typed=""):
    return CliRunner().invoke(auth, arguments, typed, catch_exceptions=False).output


def dialogue(*answers):
    command = click.command()(login_interactively)
    return CliRunner().invoke(command, [], "\n".join(answers) + "\n", catch_exceptions=False).output


def current():
    found = resolve(load({}))
    return found.provider, found.model, found.base_url, found.api_key


def test_login_takes_a_piped_key_and_says_what_to_run_next():
    output = run("login", "GROQ", typed=f"\ufeff{KEY}\r\n")
    assert current() == ("groq", PRESETS["groq"].default_model, None, KEY)
    assert PRESETS["groq"].key_page in output
    assert "skein doctor" in output
    assert KEY not in output


def test_login_takes_the_only_model_that_a_server_has():
    with Endpoint() as server:
        run("login", "--base-url", server.url + "/")
    assert current() == ("custom", "mock", server.url, None)


def test_login_does_not_guess_among_models():
    with Endpoint(models=("a", "b")) as server, pytest.raises(SkeinError, match=r"--model.*a, b"):
        run("login", "ollama", "--base-url", server.url)
    assert not config_path().exists()


@pytest.mark.parametrize(
    ("arguments", "typed", "named"),
    [
        ([], KEY, "Name the provider"),
        ([KEY], "", "names no provider"),
        (["groq"], "\n", "needs a key"),
        (["groq"], f"Bearer {KEY}", "white space"),
        (["groq"], KEY * 1000, "16,384"),
        (["custom"], KEY, "--base-url"),
    ],
    ids=range(6),
)
def test_a_bad_login_is_explained_and_stores_nothing(arguments, typed, named):
    with pytest.raises(SkeinError, match=named) as caught:
        run("login", *arguments, typed=typed)
    assert KEY not in str(caught.value)
    assert not config_path().exists()
    assert not auth_path().exists()


def test_the_dialogue_offers_free_options_first_and_hides_the_key():
    output = dialogue("Anthropic", "two words", KEY, "")
    assert current() == ("anthropic", PRESETS["anthropic"].default_model, None, KEY)
    assert output.index("ollama") < output.index("mistral") < output.index("anthropic")
    free = [line.split()[1] for line in output.splitlines() if line.endswith("free tier")]
    assert free == ["openrouter", "google", "mistral"]
    assert "white space" in output
    assert KEY not in output


def test_the_dialogue_asks_again_after_a_slip_and_lists_the_servers_models():
    with Endpoint(models=("a", "b")) as server:
        output = dialogue("99", str(len(PRESETS)), "localhost", server.url, "", "2")
    assert current() == ("custom", "b", server.url, None)
    assert "Type a number" in output
    assert "must be a URL" in output


def test_logging_in_again_without_a_key_keeps_the_stored_one():
    store("groq", KEY, "first", None)
    store("mistral", "other", None, None)
    assert current() == ("mistral", PRESETS["mistral"].default_model, None, "other")
    run("login", "groq", "--model", "second")
    assert current() == ("groq", "second", None, KEY)


def test_a_login_to_another_server_does_not_take_the_old_key_along():
    store("custom", KEY, "m", "http://a.invalid")
    with Endpoint() as server:
        run("login", "--base-url", server.url)
    assert current() == ("custom", "mock", server.url, None)


def test_a_login_to_a_proxy_of_openai_takes_the_model_that_it_serves():
    with Endpoint() as server:
        run("login", "openai", "--base-url", server.url, typed=KEY)
    assert current() == ("openai", "mock", server.url, KEY)


def test_login_warns_of_a_variable_that_overrules_it(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "old")
    assert "GROQ_API_KEY is set and wins" in run("login", "groq", typed=KEY)


def test_list_shows_where_keys_are_but_no_whole_key(monkeypatch):
    store("groq", KEY, None, None)
    monkeypatch.setenv("OPENAI_API_KEY", "tiny")
    output = run("list")
    assert "* groq       key ending in WXYZ from" in output
    assert "  openai     key from OPENAI_API_KEY" in output
    assert KEY[:-4] not in output


def test_a_stored_login_to_an_unknown_provider_is_listed_and_can_be_replaced():
    store("github", KEY, "openai/gpt-4.1", None)
    listed = run("list")
    assert f"provider in {config_path()} names no provider" in listed
    assert "github     key ending in WXYZ" in listed and "skein auth logout github" in listed
    assert resolve(load({"provider": "ollama", "model": "m"})).provider == "ollama"
    assert "Deleted the key of github" in run("logout")
    assert KEY not in auth_path().read_text()
    run("login", "groq", typed="new")
    assert current() == ("groq", PRESETS["groq"].default_model, None, "new")


def test_logout_deletes_one_key():
    store("mistral", "other", None, None)
    store("groq", KEY, None, None)
    run("logout")
    assert KEY not in auth_path().read_text()
    assert list(load({}).logins) == ["mistral"]
    with pytest.raises(NotSetUp):
        current()
    assert "No key is stored" in run("logout", "GROQ")
