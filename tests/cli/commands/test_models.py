import socket

from click.testing import CliRunner

from skein_cli.commands.models import models
from tests.endpoint import Endpoint


def test_models_are_listed_one_a_line_as_text_before_any_is_chosen():
    with Endpoint(models=("a", "b\x1b[2J\nc")) as server:
        result = CliRunner().invoke(models, ["--base-url", server.url], color=True)
    assert result.exit_code == 0
    assert [line[0] for line in result.stdout.splitlines()] == ["a", "b"]
    assert "\x1b" not in result.stdout


def test_a_server_that_is_down_is_named_on_standard_error():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        result = CliRunner().invoke(models, ["--base-url", f"http://{address}/v1"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert address in result.stderr
