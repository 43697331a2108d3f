import pytest

from tests import calculator
from tests.cli.acp.test_acp import opened, using
from tests.endpoint import Endpoint
from tests.runtime.children.scripts import by_model

pytestmark = pytest.mark.slow


@pytest.mark.anyio
async def test_each_attempt_is_a_tool_call_and_the_table_follows_also_when_loaded(workspace):
    calculator.need_trials(workspace)
    calculator.create(workspace)
    options = "--yes", "--check", calculator.CHECK, "--attempt-model=bends", "--attempt-model=right"
    with Endpoint(by_model()) as endpoint:
        async with opened(*using(endpoint), *options) as live:
            live.session = (await live.skein.new_session(cwd=str(workspace))).session_id
            await live.say("/attempts 2 Fix add.")
            await live.say("/attempt 1")
        async with opened(*using(endpoint)) as loaded:
            await loaded.skein.load_session(cwd=str(workspace), session_id=live.session)
    for editor in live, loaded:
        assert [(call["title"], call["status"]) for call in editor.calls()[:2]] == [
            ("Attempt 1 · Not checked · changed tests · 2 lines", "failed"),
            ("Attempt 2 · Proved · 2 lines", "completed"),
        ]
        assert "→ 2  Proved" in editor.text()
    assert "Attempt 2 · Patch · edit calc.sh" in [getattr(it, "title", "") for it in live.updates]
    assert "The report of bends.\n```" in live.text() and "```diff\nChanged: tests" in live.text()
