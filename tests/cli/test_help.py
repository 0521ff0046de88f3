"""What --help prints."""

import re

import pytest
from click.testing import CliRunner

from selfgym.cli import GROUPS, app


@pytest.mark.parametrize("group", [[], *([name] for name in GROUPS)], ids=str)
def test_no_summary_in_a_list_of_commands_is_cut_off(group):
    printed = CliRunner().invoke(app, [*group, "--help"], terminal_width=50).output
    commands = printed.partition("--help")[2]
    assert commands.strip()
    assert "..." not in commands


def test_help_lists_every_command_once_with_the_everyday_ones_first():
    printed = CliRunner().invoke(app, ["--help"]).output
    first, *others = printed.partition("Run experiments:")[2].split("\n\n")
    assert "\n  run " in first
    listed = re.findall(r"^  (\w+)", "\n".join([first, *others]), re.MULTILINE)
    assert sorted(listed) == sorted(app.list_commands(None))
