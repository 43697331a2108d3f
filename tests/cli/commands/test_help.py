"""What `--help` prints."""

import pytest

from tests.command import skein


@pytest.mark.parametrize("group", [(), ("auth",), ("mcp",)])
def test_no_commands_summary_is_cut_short(group):
    listed = skein(*group, "--help").stdout.split("Commands:")[1]
    assert listed.strip().endswith(".") and "..." not in listed
