"""Every way to play makes Polars return freed memory at once, and leaves no setting behind for the user."""

import os
import subprocess
import sys

PROGRAM = """
import os, sys, selfgym
from selfgym.cli import app

class Stop(BaseException):
    pass

def tell(event, arguments):
    if event == "open" and str(arguments[0]).endswith("x.toml"):
        print("dirty_decay_ms:0" in os.environ.get("_RJEM_MALLOC_CONF", ""))
        raise Stop

sys.addaudithook(tell)
for play in (
    lambda: selfgym.run("x.toml", "out"),
    lambda: selfgym.ab("x.toml", "a", "b", "out"),
    lambda: selfgym.gate(config="x.toml"),
    lambda: selfgym.improve("a", "x.toml"),
    lambda: app(["run", "x.toml", "--out", "out"]),
    lambda: app(["ab", "x.toml", "a", "b", "--out", "out"]),
):
    try:
        play()
    except Stop:
        print("_RJEM_MALLOC_CONF" in os.environ)
"""


def test_the_setting_holds_while_the_experiment_is_read_and_is_gone_afterwards(tmp_path):
    (tmp_path / "x.toml").touch()
    variables = {name: value for name, value in os.environ.items() if name != "_RJEM_MALLOC_CONF"}
    said = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, text=True)
    assert said.split() == ["True", "False"] * 6
