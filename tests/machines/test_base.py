"""Sandboxes are forks within one lasting container. Each must still be alone, and without rights."""

import asyncio
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from selfgym.core.errors import Fault
from selfgym.machines.extras import Extras
from selfgym.machines.files import File
from selfgym.machines.sandbox import Sandbox, run_once
from selfgym.machines.sandbox.sharing import new_shared_folder
from selfgym.machines.scratch import scratch_folder

pytestmark = pytest.mark.sandbox
NAMESPACES = "readlink /proc/self/ns/{ipc,mnt,net,pid,user,uts}; stat -c %d /dev/pts /dev/shm /etc /tmp"
# Each line prints something only if it has worked.
ATTEMPTS = """exec 2>/dev/null
for folder in /usr /usr/lib /dev; do touch $folder/new && echo wrote to $folder; done
mount -t tmpfs none /tmp && echo mounted
mount -o remount,rw /usr && echo remounted
umount /dev/pts && echo unmounted
unshare --user true && echo made a namespace
echo 9 > /proc/sys/user/max_user_namespaces && echo raised the limit
hostname other && echo renamed the host
cat /proc/1/maps /proc/1/root/etc/hostname | head -1
ls -d /extra /store /private /base /fixed /../store
ls /proc/self/fd | tail -n +5
grep ^Cap /proc/self/status | grep -v '000000000000000[0a]$'"""


async def printed(runner, script):
    return (await runner.run(["bash", "-c", script], timeout=60)).text


def homes_in(scratch, *names):
    for name in names:
        home = new_shared_folder(scratch)
        (home / f"diary-of-{name}").touch()
        yield Extras(home, 10**6, uses_overlay=False)


def test_two_sandboxes_at_once_share_no_namespace_and_no_writable_folder():
    async def play():
        async with Sandbox() as one, Sandbox() as other:
            single = await run_once({}, ["bash", "-c", NAMESPACES], b"", 60, 1_000)
            return [await printed(each.runner, NAMESPACES) for each in (one, other)] + [single.text]

    found = [text.split() for text in asyncio.run(play())]
    assert [len(set(values)) for values in zip(*found, strict=True)] == [3] * 10


def test_no_command_has_the_rights_with_which_its_container_was_made():
    async def play(extras):
        async with Sandbox(extras=extras) as sandbox:
            runners = (sandbox.runner, await sandbox.verifier({}))
            single = await run_once({}, ["bash", "-c", ATTEMPTS], b"", 60, 1_000)
            return [await printed(runner, ATTEMPTS) for runner in runners] + [single.text]

    with scratch_folder() as scratch:
        # A single command's /usr is a folder of its own, with the host's folders in it.
        assert asyncio.run(play(*homes_in(scratch, "a"))) == ["", "", "wrote to /usr\n"]


@pytest.mark.parametrize(
    "link", ["../../../extra /logs/agent", "../../../extra/0 /logs/artifacts", "../../extra/0 /logs"]
)
def test_a_link_that_the_agent_plants_shows_the_tests_no_home_and_no_hidden_file(link):
    plant = f"rm -r {link.split()[1]}; ln -s {link}"

    async def play(own):
        async with Sandbox(extras=own) as sandbox:
            await printed(sandbox.runner, plant)
            return await printed(await sandbox.verifier({}), "find /logs -name 'diary*'")

    with scratch_folder() as scratch:
        own, _ = homes_in(scratch, "own", "other")
        lent = new_shared_folder(scratch)
        (lent / "agent").mkdir()
        (lent / "agent/diary-that-is-hidden").touch()
        assert asyncio.run(play(replace(own, mounts={"/lent": lent}, hidden_folders=["/lent/agent"]))) == ""


def test_no_file_of_the_agents_stands_in_for_a_module_of_our_own_scripts():
    async def play():
        async with Sandbox() as sandbox:
            await printed(sandbox.runner, "mkdir /base; echo 'raise SystemExit(7)' > /base/json.py")
            return await sandbox.runner.run(["run_script", "import json"], timeout=60)

    assert asyncio.run(play()).status == 0


def test_later_tests_have_nothing_of_earlier_ones():
    async def play():
        async with Sandbox() as sandbox:
            await printed(
                await sandbox.verifier({"/tests/first": File(b"")}), "touch /logs/verifier/a /.tmp/b"
            )
            second = await sandbox.verifier({"/tests/second": File(b"")})
            return await printed(second, "find /tests /logs/verifier /.tmp -type f")

    assert asyncio.run(play()) == "/tests/second\n"


def bases(parent):
    """The ids of the first processes of this process's bases."""
    for path in Path(f"/proc/{parent}/task").glob("*/children"):
        for child in path.read_text().split():
            words = Path(f"/proc/{child}/cmdline").read_bytes().split(b"\0")
            if b"/base/inside.py" in words:
                yield from bases(child) if words[0].endswith(b"bwrap") else [int(child)]


def test_a_base_that_was_killed_fails_its_episodes_and_is_started_again():
    async def play():
        async with Sandbox() as sandbox:
            for process in list(bases(os.getpid())):
                os.kill(process, signal.SIGKILL)
            with pytest.raises(Fault):
                await printed(sandbox.runner, "sleep 30")
        async with Sandbox() as sandbox:
            return await printed(sandbox.runner, "echo again")

    assert asyncio.run(play()) == "again\n"
