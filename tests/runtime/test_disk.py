import json
import stat

import pytest

from skein_runtime.disk import replacing, write_json


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(workspace):
    path = workspace / "file"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert ([*workspace.iterdir()], path.read_text()) == ([path], "old")


def test_settings_are_saved_through_a_link_for_their_owner_alone(workspace):
    link, target = workspace / "link.json", workspace / "dotfiles/real.json"
    link.symlink_to(target)
    write_json(link, {"key": "value"})
    assert link.is_symlink() and json.loads(target.read_text()) == {"key": "value"}
    assert [stat.S_IMODE(path.stat().st_mode) for path in (target, target.parent)] == [0o600, 0o700]
