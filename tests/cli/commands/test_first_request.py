"""`skein "a request"`."""

import pytest

from skein_runtime.store import sessions
from tests.command import skein
from tests.endpoint import Endpoint


@pytest.mark.slow
@pytest.mark.parametrize("request_text", ["fix src/a.py", "why?", "修复测试", "/plan a cache"])
def test_a_request_starts_the_dialogue_in_the_folder_beside_it(tmp_path, request_text):
    (folder := tmp_path.resolve() / "two words").mkdir()
    with Endpoint(lambda _: "Hello.") as endpoint:
        model = ["--base-url", endpoint.url, "--model", "mock", "--max-turns", "1"]
        done = skein("--plain", "two words", request_text, *model, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sessions.overview(sessions.last_in(folder)).title == request_text.removeprefix("/plan ")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["sesions"], "neither a command nor a directory"),
        (["fix", "the", "test"], "A request goes in quotes"),
        (["fix it", "and test"], "extra argument (and test)"),
        (["./no such folder"], "no such folder"),
        (["no/folder"], "no/folder"),
        (["fix it"], 'skein run "REQUEST"'),
    ],
)
def test_a_mistyped_command_or_folder_is_sent_to_no_model(workspace, words, error):
    with Endpoint() as endpoint:
        done = skein(*words, "--base-url", endpoint.url, "--model", "mock", cwd=workspace)
    assert (done.returncode, endpoint.requests) == (2, []) and error in done.stderr
