import os
import stat
from contextlib import ExitStack

import pytest

from skein_runtime.errors import SkeinError
from skein_runtime.shell.sandbox import Sandbox
from skein_runtime.shell.shell import Shell
from skein_runtime.shell.side_copy import File
from skein_runtime.store.secrets import Secrets

pytestmark = pytest.mark.anyio


@pytest.fixture(params=[None, Sandbox()], ids=["plain", "sandbox"])
def shell(request, workspace):
    with ExitStack() as stack:
        try:
            made = Shell(workspace, Secrets(), sandbox=request.param)
        except SkeinError as error:
            pytest.skip(str(error))
        stack.callback(made.close)
        if problem := made.side_copy_problem():
            pytest.skip(problem)
        yield made


def text(content, mode=0o644):
    return File(content.encode(), stat.S_IFREG | mode)


async def trial(shell, command, swaps={}, timeout=60):  # noqa: B006
    return await shell.run(command, timeout=timeout, show=lambda _: None, swaps=swaps)


async def test_the_copy_is_at_the_workspaces_path_and_changes_nothing(shell, workspace):
    for name in "swapped", "absent", "kept":
        (workspace / name).write_text(f"real {name}\n")
    swaps = {"swapped": text("old\n"), "absent": None}
    ran = await trial(shell, "pwd; id -u; cat *; rm kept; touch new; exit 3", swaps)
    assert ran.output == f"{workspace}\n{os.getuid()}\nreal kept\nold\n"
    assert ran.exit_code == 3
    real = {path.name: path.read_text() for path in workspace.iterdir()}
    assert real == {name: f"real {name}\n" for name in ("swapped", "absent", "kept")}
    assert (await trial(shell, "ls")).output == "absent\nkept\nswapped\n"


@pytest.mark.parametrize("name", ["../out", "/etc/x", "a//b", "", "x" * 300])
async def test_a_copy_that_cannot_be_made_is_no_exit_code(shell, name):
    with pytest.raises(SkeinError, match="No side copy could be made"):
        await trial(shell, "true", {name: text("")})
