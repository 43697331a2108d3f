"""A program that embeds Skein keeps its own settings of LiteLLM and of other libraries."""

import json
import subprocess
import sys

import pytest

from tests.llm.wire import DONE, answer, chunk

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("first", ["skein", "litellm"])
def test_a_request_changes_no_setting_fetches_nothing_and_loads_no_dotenv(
    serve, pytestconfig, tmp_path, first
):
    server = serve(answer(chunk(role="assistant", content="ok"), chunk("stop"), DONE))
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    # With -c, python-dotenv looks for the file in the current folder.
    start = "import sys; sys.path[0] = sys.argv[1]; from tests.llm.host_program import main; "
    command = [sys.executable, "-c", start + "main(*sys.argv[2:])", pytestconfig.rootpath]
    output = subprocess.check_output([*command, server.url, first], cwd=tmp_path)
    assert json.loads(output) == {
        "changed": [],
        "variables": [],
        "hosts": [],
        "has_header_table": True,
        "counts_tokens": True,
        "reply": ["ok", 0, 0],  # no estimate stands in for the usage that the server left out
    }
