import re
import socket
from contextlib import closing

import pytest
from click.testing import CliRunner

from skein_cli.commands.doctor import doctor
from skein_runtime.config.settings import config_path
from skein_runtime.shell.shell import Shell
from skein_runtime.store.secrets import Secrets
from tests.endpoint import Endpoint, call, error, reply
from tests.llm import wire
from tests.llm.vendors.base import Turn
from tests.llm.vendors.chat import Chat
from tests.llm.vendors.claude import Claude
from tests.llm.vendors.gpt import GPT

KEY = "sk-0123456789abcdefghijWXYZ"


def examine(*arguments, **variables):
    result = CliRunner().invoke(doctor, arguments, env=variables, catch_exceptions=False)
    failures = [line for line in result.output.splitlines() if line.startswith("FAIL")]
    assert result.exit_code == (1 if failures else 0)
    assert KEY not in result.output
    return result.output, failures


def against(url, **variables):
    return examine("--base-url", url, SKEIN_MODEL="mock", SKEIN_API_KEY=KEY, **variables)


def test_a_working_setup_passes_and_each_setting_has_its_source():
    with Endpoint(call("ping", word="no"), "Done.") as server:
        output, failures = against(server.url)
    assert not failures
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    for said in ("custom, from --base-url", "mock, from SKEIN_MODEL", "200, from the default"):
        assert said in output
    notes = {line[6:23].strip(): line[23:] for line in output.splitlines() if line[:4] == "note"}
    assert "did not repeat" in notes["second turn"]
    assert "was not tried" in notes["reasoning"]
    assert "No hit was reported" in notes["cache"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transport", "kind"),
    [("direct", Chat), ("anthropic", Claude), ("responses", GPT), ("litellm", Chat)],
)
def test_the_second_turn_carries_the_reasoning_and_hits_the_cache(transport, kind):
    def repeat_the_code():
        return Turn(re.search(r"The code is \w+", str(vendor.served[-1].body))[0])

    vendor = kind(Turn(calls=[("ping", {"word": "no"})], thought="17 times 23"), repeat_the_code)
    server = wire.Server(vendor)
    flags = ["--provider", kind.PROVIDER, "--model", kind.MODELS[0], "--transport", transport]
    output, failures = examine(*flags, "--base-url", server.url, SKEIN_API_KEY=wire.KEY)
    server.stop()
    assert not failures and not vendor.refused
    first, second = vendor.served
    assert "17 times 23" in str(second.body) and len(str(first.body).split()) > 4096
    assert "ok    second turn" in output and "ok    reasoning" in output
    assert f"hit: {second.cached:,} of {second.tokens:,} input tokens" in output


def test_a_refused_second_turn_is_a_failure_in_the_providers_words():
    with Endpoint(call("ping", word="no"), error(400, "Bad signature")) as server:
        output, [failure] = against(server.url)
    assert "ok    tool call" in output and "second turn" in failure and "Bad signature" in failure


def test_a_small_window_is_named_with_its_cure_and_the_trial_fits_in_it():
    listing = wire.answer('{"data": [{"id": "mock", "max_model_len": 2048}]}')
    server = wire.Server(listing, wire.said())
    output, _ = against(server.url)
    server.stop()
    assert re.search(r"note  window .* 2,048 tokens.*--max-model-len", output)
    assert len(str(server.requests[1].body)) < 2048 * 2


@pytest.mark.parametrize(
    ("step", "cure"),
    [
        (error(401, f"Incorrect API key {KEY}\x1b[2J"), "skein auth login"),
        (error(404, "The model `mock` does not exist"), "skein models"),
        (error(429, "Slow down", Retry_After=30), "Try again"),
        ("I would rather chat.", "can call tools"),
        ({"name": "ping", "arguments": '{"word'}, "can call tools"),
        (reply(finish="length"), "SKEIN_MAX_TOKENS"),
    ],
)
def test_each_way_for_the_model_to_fail_has_its_own_cure(step, cure):
    with Endpoint(step) as server:
        _, [failure] = against(server.url)
    assert cure in failure
    assert len(server.requests) == 1


def test_a_dead_port_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        _, [failure] = against(f"http://{address}/v1")
    assert address in failure


def test_no_provider_is_a_failure():
    _, [failure] = examine()
    assert "skein auth login" in failure


def test_a_broken_file_is_a_failure():
    config_path().parent.mkdir()
    config_path().write_text("{")
    _, [failure] = examine()
    assert "config.json, line 1, column 2" in failure


def test_bash_git_and_the_data_folder_are_needed_but_ripgrep_is_not(tmp_path):
    (tmp_path / "file").touch()
    output, failures = examine(PATH=str(tmp_path), SKEIN_DATA_DIR=str(tmp_path / "file"))
    assert [line.split()[1] for line in failures] == ["bash", "git", "data", "settings"]
    assert "note  rg" in output
    assert re.search(r"note  trials .* with no guard.* needs (bubblewrap|Linux)", output)


def test_it_says_whether_trials_can_run(workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    with closing(Shell(workspace, Secrets())) as shell:
        if problem := shell.copies.no_overlay:
            pytest.skip(problem)
    assert (
        "ok    trials           in an overlay of this folder, guarded by bubblewrap."
        in examine()[0]
    )
