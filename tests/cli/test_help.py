"""What --help prints."""

import re

import pytest
import typer
from typer.testing import CliRunner

from selfgym.cli import GROUPS, build_app


@pytest.mark.parametrize("group", [[], *([name] for name in GROUPS)], ids=str)
def test_no_summary_in_a_list_of_commands_is_cut_off(group):
    printed = CliRunner().invoke(build_app(), [*group, "--help"], terminal_width=50).output
    commands = printed.partition("--help")[2]
    assert commands.strip()
    assert "..." not in commands


def test_help_lists_every_command_once_with_the_everyday_ones_first():
    printed = CliRunner().invoke(build_app(), ["--help"]).output
    first, *others = printed.partition("Run experiments:")[2].split("\n\n")
    assert "\n  run " in first
    listed = re.findall(r"^  (\w+)", "\n".join([first, *others]), re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(build_app()).commands)
