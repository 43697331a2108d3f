"""The title and the bell, from the installed command in a real pseudo-terminal."""

import os

import pexpect
import pytest

from tests.command import SKEIN, flags
from tests.endpoint import Endpoint, call

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("notify", ["desktop", "off"])
@pytest.mark.parametrize("interface", [[], ["--plain"]])
def test_a_question_rings_once_and_the_title_is_given_back(workspace, interface, notify):
    env = os.environ | {"TERM": "xterm", "SKEIN_NOTIFY": notify, "PROMPT_TOOLKIT_NO_CPR": "1"}
    with Endpoint(call("bash", command="touch made"), "Finished.") as endpoint:
        words = [*flags(endpoint, workspace), "--op", "revision", *interface]
        child, written = pexpect.spawn(SKEIN, words, env=env, encoding="utf-8", timeout=60), ""
        for seen, typed in [
            (">" if interface else "Observation", "make it\r"),
            ("[y]es" if interface else "Allow once", "y\r"),
            ("Finished." if notify == "off" else "Skein: done", ""),
        ]:
            child.expect_exact(seen)
            written += child.before + seen
            child.send(typed)
        child.terminate()
        written += child.read()
    if notify == "off":
        written = written.replace("\x1b]22;default\a", "")  # Textual sets the mouse's shape
        assert "\a" not in written and "\x1b]2;" not in written and "\x1b]9;" not in written
        return
    assert written.count("\x1b]9;Skein: needs an answer · workspace · make it\x1b\\\a") == 1
    titles = "\x1b[22;2t", "]2;Skein · workspace", "]2;Skein: needs an answer", "\x1b[23;2t"
    places = [written.index(title) for title in titles]
    assert places == sorted(places)
