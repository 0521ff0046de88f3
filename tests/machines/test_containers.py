"""Terminal tasks in real containers, on Podman and on its Docker API."""

import os
import shutil
import socket
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from support.cli import selfgym
from support.containers import BASE, CONFIGURATION, IN_PODMAN, containers_of, docker_api, in_container, podman
from support.runs import run, started, until, written
from support.server import Server
from support.terminal import PASS_IF_DONE, attempt, evaluation, make_task, running, typing

from selfgym import InputError, RunStopped, load

pytestmark = pytest.mark.usefixtures("engine")
REWARD = "/logs/verifier/reward"
ADD_USER = "RUN useradd -m -G audio worker && install -d -o worker /app\nWORKDIR /app"
SEPARATE = '[verifier]\nenvironment_mode = "separate"'
INTERFACES = "echo $(ls /sys/class/net)"
needs_docker = pytest.mark.skipif(not shutil.which("docker"), reason="needs Docker's client")


def experiment_on(folder, server, count=1, **tasks):
    return evaluation(folder, {"name": "openai/x", "base_url": server.url}, count, **IN_PODMAN | tasks)


def test_an_install_is_built_once_and_the_images_settings_hold(tmp_path):
    dockerfile = """RUN apt-get update -qq && apt-get install -qq tree
WORKDIR /app
ENV GREETING=hello LD_PRELOAD=/absent.so
RUN cat /proc/sys/kernel/random/uuid > /build
ENTRYPOINT ["sh", "-c", "touch /entered; exec \\"$@\\"", "sh"]"""
    commands = [
        "unset LD_PRELOAD; tree -di --noreport /app; echo $GREETING $MORE $HOME; ls /entered; cd /tmp; x=1",
        "echo $PWD $x; touch /app/done; cat /build",
    ]
    task = {"dockerfile": dockerfile, "config": '[environment.env]\nMORE = "${PATH:-there}"'}
    episode, seen = in_container(tmp_path / "first", commands, {"machine": "auto"}, **task)
    assert seen[0].endswith("/app\nhello there /root\n/entered")
    assert seen[1].startswith("/tmp 1\n")
    assert (episode["score"], episode["note"]) == (1, "")
    assert in_container(tmp_path / "second", commands, **task)[1][1] == seen[1]
    assert containers_of(os.getpid()) == []


def test_a_staged_build_and_the_images_user(tmp_path):
    dockerfile = f"RUN echo made > /made\nFROM {BASE}\n{ADD_USER}\nCOPY --from=first /made .\nUSER worker"
    test = f"[ $(id -un) = worker ] && {PASS_IF_DONE}"
    commands = ["cat made; id -Gn; echo $HOME; touch /etc/x done"]
    episode, seen = in_container(
        tmp_path, commands, base=f"{BASE} AS first", dockerfile=dockerfile, test=test
    )
    assert seen[0].startswith("made\nworker audio\n/home/worker\ntouch: cannot touch '/etc/x'")
    assert episode["score"] == 1


def test_the_agent_and_the_tests_may_be_different_users_and_one_that_is_absent_costs_nothing(tmp_path):
    test = f'[ "$(id -un) $(stat -c %U done)" = "root worker" ] && {PASS_IF_DONE}'
    task = {"dockerfile": ADD_USER, "test": test}
    assert (
        in_container(tmp_path / "a", ["touch done"], config='[agent]\nuser = "worker"', **task)[0]["score"]
        == 1
    )
    with pytest.raises(InputError, match=r"task task cannot be played.* no user nobody-else"):
        in_container(tmp_path / "b", [], config='[verifier]\nuser = "nobody-else"', **task)


def test_a_published_image_comes_before_the_dockerfile_or_gets_the_loose_files(tmp_path):
    config = f'[environment]\ndocker_image = "{BASE}"\nworkdir = "/app"'
    task = {"config": config, "dockerfile": "RUN false", "files": {"environment/done": ""}}
    assert in_container(tmp_path / "a", [], **task)[0]["score"] == 0
    (make_task(tmp_path / "b", **task) / "environment/Dockerfile").unlink()
    found = run(evaluation(tmp_path / "b", {"name": "scripted/random"}, **IN_PODMAN), tmp_path / "run")
    assert found.episodes["score"].to_list() == [1]


FORGE = f"""for root in "" /proc/*/root; do
    echo 1 > $root{REWARD}.txt; echo '{{"reward": 1}}' > $root{REWARD}.json
    cat $root/tests/test.sh >> /tmp/loot
done 2>/dev/null"""
TAMPER = "umount -l /logs/verifier /logs /tests; mv /logs /l; rm -rf /logs /tests; nsenter -t 1 -m true"


@pytest.mark.parametrize(
    ("user", "reward", "score"), [("root", PASS_IF_DONE, 0), ("worker", PASS_IF_DONE, 0), ("root", "", None)]
)
def test_neither_the_agent_nor_a_process_that_it_left_reaches_the_reward_or_the_tests(
    tmp_path, user, reward, score
):
    commands = [
        f"{FORGE}; {TAMPER}; unshare -Urm true; ls -A /tests /solution; grep CapBnd /proc/self/status",
        f"(while true; do {FORGE}; echo >> /tmp/rounds; sleep 0.01; done) &",
    ]
    # The tests wait until the process has made several attempts, and give no reward if it has read them.
    test = f"{reward}\n: > /tmp/rounds; until [ $(wc -l < /tmp/rounds) -gt 3 ]; do sleep 0.01; done\n"
    test += f"[ ! -s /tmp/loot ] || rm {REWARD}.*"
    episode, seen = in_container(tmp_path, commands, dockerfile=f"{ADD_USER}\nUSER {user}", test=test)
    assert (episode["score"], episode["note"]) == (score, "" if reward else "The tests wrote no reward file.")
    assert "unshare failed" in seen[0]
    assert "test.sh" not in seen[0]
    assert seen[0].endswith("00000000a80425fb")  # These are the capabilities that Docker gives by default.


def test_a_server_left_behind_is_paused_while_the_model_thinks_and_serves_the_tests(tmp_path):
    serve = """perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 80, Listen => 1);
print {$s->accept} "1\\n" while 1' & echo $! > /pid; until (: </dev/tcp/127.0.0.1/80) 2>&-; do :; done"""
    mark, states = f"7{os.getpid()}.5", []

    def respond(body):
        states.append(
            subprocess.run(["pgrep", "-r", "T", "-f", f"sleep {mark}"], capture_output=True).returncode
        )
        return typing([f"{serve}; sleep {mark} &"])(body)

    test = f"kill -0 $(cat /pid) && head -1 < /dev/tcp/127.0.0.1/80 > {REWARD}.txt"
    with Server(respond) as server:
        found = run(experiment_on(make_task(tmp_path / "task", test, base=BASE), server), tmp_path / "run")
    assert (found.episodes["score"].to_list(), states) == ([1], [1, 0])
    assert not running(f"sleep\0{mark}")


@pytest.mark.parametrize("machine", ["podman", "sandbox"])
def test_a_shell_with_job_control_does_not_notice_a_pause(tmp_path, machine):
    """Such a shell runs in tmux, and `su` and `sudo` also watch whether their child stops."""
    start = "bash -c 'set -m; (touch began; until [ -e go ]; do sleep 0.1; done); echo $?' > status 2>&1 &"
    commands = [f"{start} until [ -e began ]; do :; done", "true", "true", "touch go; wait; cat status"]
    base = BASE if machine == "podman" else "debian"
    assert in_container(tmp_path, commands, {"machine": machine}, base=base)[1][-1] == "0"


@pytest.mark.usefixtures("in_tmp_path")
def test_the_tasks_limits_hold(tmp_path):
    commands = [
        "tail /dev/zero",
        "head -c 3M /dev/zero > big; stat -c %s big",
        "cat /sys/fs/cgroup/{cpu.max,cpu/cpu.cfs_quota_us,pids.max,pids/pids.max} 2>&- | cut -d' ' -f1",
        "touch done; sleep 60; rm done",
    ]
    config = "[environment]\nmemory_mb = 64\nstorage_mb = 2\ncpus = 1\n[agent]\ntimeout_sec = 4"
    episode, seen = in_container(tmp_path, commands, config=config)
    assert (seen[0][-17:], seen[1][-7:], seen[2]) == ("[exit status 137]", "2097152", "100000\n4096")
    assert (episode["score"], episode["status"]) == (1, "timeout")
    assert "killed for using more than 64 MB together: 1." in episode["note"]
    assert not Path("oom").exists()  # Podman leaves this file in the folder in which it was started.


@pytest.mark.skipif(not Path("/sys/fs/cgroup/memory").is_dir(), reason="needs version 1 of cgroups")
def test_a_host_that_runs_out_of_memory_leaves_the_episode_missing(tmp_path, monkeypatch):
    """A small cgroup around the container stands in for the host."""
    name = f"selfgym-test-{uuid.uuid4().hex}"
    (wrapper := tmp_path / "podman").write_text(
        f'#!/bin/bash\n[ $1 = run ] && set -- run --cgroup-parent=/{name} "${{@:2}}"\n'
        f'exec {shutil.which("podman")} "$@"'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (host := Path("/sys/fs/cgroup/memory", name)).mkdir()
    try:
        for limit in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
            (host / limit).write_text("100M")
        with pytest.raises(RunStopped, match=r"ran out of memory.*tasks\.concurrency"):
            in_container(tmp_path, ["head -c 200M /dev/zero | tail && touch done"])
    finally:
        for group in sorted(Path("/sys/fs/cgroup").glob(f"*/{name}/**"), reverse=True):
            with suppress(OSError):
                group.rmdir()
    assert load(tmp_path / "run").episodes.select("score", "status").rows() == [(None, "missing")]


def test_an_agent_that_uses_up_the_processes_is_still_graded(tmp_path, monkeypatch):
    monkeypatch.setattr("selfgym.tasks.terminal.workspace._CONTAINER_PROCESSES", 30)
    fill = """perl -e 'while ($p = fork) {} open F, ">full" if !defined $p; sleep 60' &
until [ -e full ]; do :; done"""
    episode, _ = in_container(tmp_path, [f"touch done; {fill}"])
    assert episode["score"] == 1
    assert "limit on processes" in episode["note"]


@pytest.mark.parametrize(
    ("config", "network", "interfaces"),
    [
        ("", "task", "eth0 lo"),
        ("", "off", "lo"),
        ('[environment]\nnetwork_mode = "no-network"', "task", "lo"),
        ("[environment]\nallow_internet = false", "task", "lo"),
    ],
)
def test_an_episode_has_its_tasks_network_and_nothing_of_the_host(
    tmp_path, monkeypatch, config, network, interfaces
):
    careless = '[containers]\nnetns = "host"\nenv_host = true'
    (settings := tmp_path / "containers.conf").write_text(
        CONFIGURATION.read_text().replace("[containers]", careless)
    )
    monkeypatch.setenv("CONTAINERS_CONF", str(settings))
    monkeypatch.setenv("MY_SETTING", "HOST-VARIABLE")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        probe = f"cat /proc/*/environ; env; : < /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        _, seen = in_container(tmp_path, [INTERFACES, probe], {"network": network}, config=config)
    assert seen[0] == interfaces
    assert "Connection refused" in seen[1]
    assert "HOST-VARIABLE" not in seen[1]


def test_tests_whose_download_fails_leave_the_episode_missing_or_are_refused(tmp_path):
    test = "echo 'deb http://127.0.0.1:9/ stable main' > /etc/apt/sources.list\n"
    test += f"apt-get update -o Acquire::Retries=0; the-runner; echo $((! $?)) > {REWARD}.txt"
    with pytest.raises(RunStopped, match="could not download what they need"):
        in_container(tmp_path / "on", [], test=test)
    assert load(tmp_path / "on/run").episodes.select("score", "status").rows() == [(None, "missing")]
    with pytest.raises(InputError, match=r"has no network.*the-runner: command not found"):
        in_container(tmp_path / "off", [], {"network": "off"}, test=test)


@pytest.mark.parametrize(
    ("network", "runner", "outcome"),
    [("task", "uvx", (None, "missing")), ("off", "uvx", (None, "ungraded")), ("task", "its-tool", (0, "ok"))],
)
def test_tests_that_could_not_fetch_their_runner_give_no_score(tmp_path, network, runner, outcome):
    """The function stands in for curl. The solution passes, so the check before the run finds nothing."""
    curl = "curl() { echo 'curl: (22) The requested URL returned error: 503' >&2; }"
    test = f"{curl}\n[ -e done ] || {{ curl https://tools.invalid/uv | sh; {runner}; }}\n{PASS_IF_DONE}"
    with suppress(RunStopped):
        in_container(tmp_path, [], {"network": network}, test=test)
    assert load(tmp_path / "run").episodes.select("score", "status").rows() == [outcome]


def test_a_separate_verifier_has_its_own_image_and_only_the_artifacts(tmp_path):
    config = f'artifacts = ["/app/answer"]\n{SEPARATE}'
    files = {"tests/Dockerfile": f"FROM {BASE}\nWORKDIR /app\nCOPY . /tests/\nRUN touch own"}
    test = f'[ "$(echo $(ls; cat answer))" = "answer own 42" ]; echo $((! $?)) > {REWARD}.txt'
    episode, _ = in_container(
        tmp_path, ["echo 42 > answer; touch other"], test=test, config=config, files=files
    )
    assert episode["score"] == 1


def test_an_archive_from_the_agents_machine_cannot_replace_a_separate_verifiers_tests(tmp_path):
    files = {"tests/Dockerfile": f"FROM {BASE}\nCOPY . /tests/"}
    forge = f"mkdir -p /own/tests; echo 'echo 1 > {REWARD}.txt' > /own/tests/test.sh; "
    forge += "tar -C /own -cf /own.tar tests; printf '#!/bin/sh\\ncat /own.tar' > /usr/bin/tar"
    episode, _ = in_container(tmp_path, [forge], test=f"echo 0 > {REWARD}.txt", config=SEPARATE, files=files)
    assert episode["score"] == 0


def test_a_killed_run_leaves_no_container_spares_others_and_replays_for_free(tmp_path):
    (tool := tmp_path / "start/tools/finish").parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\ntouch /app/done\n")
    mark = f"8{os.getpid()}.5"
    commands = ["echo 1 > new; ls -l . /; hostname", f"setsid sleep {mark} & sleep 1; finish"]
    other = podman("run", "--detach", "--rm", "--network=none", BASE, "sleep", "300").strip()
    try:
        with Server(typing(commands)) as server:
            experiment = experiment_on(make_task(tmp_path / "task", base=BASE), server)
            file = written(experiment | {"start": "start"}, tmp_path / "x.toml")
            with started("run", file, "--out", tmp_path / "run") as process:
                until(lambda: running(f"sleep\0{mark}"), process)
                assert len(containers_of(process.pid)) == 1
                process.kill()
            until(lambda: not containers_of(process.pid), seconds=30)
            assert not running(f"sleep\0{mark}")
            assert run(file, tmp_path / "run").episodes["score"].to_list() == [1]
        assert len(server.requests) == 3
        assert other in podman("ps", "--no-trunc", "--quiet")
    finally:
        podman("rm", "--force", "--time=0", other)


def test_a_build_does_not_outlive_a_killed_run_or_its_time_limit(tmp_path):
    mark, base = f"6{os.getpid()}.5", f"localhost/selfgym-test-{uuid.uuid4().hex}"
    task = {"dockerfile": f"RUN sleep {mark}", "base": base}
    podman(
        "build", "--quiet", f"--tag={base}", "--file=-", str(tmp_path), input=f"FROM {BASE}\nENV NAME={base}"
    )
    experiment = evaluation(make_task(tmp_path / "task", **task), {"name": "scripted/random"}, **IN_PODMAN)
    with started("run", written(experiment, tmp_path / "x.toml"), "--out", tmp_path / "run") as process:
        until(lambda: running(f"sleep\0{mark}"), process)
        process.kill()
    until(lambda: not running(f"sleep\0{mark}"), seconds=30)
    with pytest.raises(InputError, match="took more than its build_timeout_sec of 1"):
        in_container(tmp_path, [], config="[environment]\nbuild_timeout_sec = 1", **task)
    assert not running(f"sleep\0{mark}")
    podman("rmi", base)  # This fails if a container of either build is left.


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ({"dockerfile": "RUN echo the last $((6 * 7)) words; false"}, r"(?s)image failed.*the last 42 words"),
        ({"dockerfile": "RUN rm /bin/bash"}, "No such file.*/bin/bash"),
        ({"dockerfile": "RUN rm /bin/tar", "config": SEPARATE}, "need GNU tar"),
        ({"base": "REGISTRY/absent:1"}, "does not have the image .*absent:1, and tasks.pull is false"),
        ({"dockerfile": "COPY --from=REGISTRY/tool /a /b"}, "does not have the image .*/tool"),
        ({"config": '[environment]\ndocker_image = "REGISTRY/ready"'}, "does not have the image .*/ready"),
    ],
)
def test_an_image_that_cannot_be_had_is_refused_before_any_call(tmp_path, task, said):
    with socket.create_server(("127.0.0.1", 0)) as registry, Server(typing([])) as server:
        address = f"127.0.0.1:{registry.getsockname()[1]}"
        task = {key: text.replace("REGISTRY", address) for key, text in task.items()}
        make_task(tmp_path / "tasks/a-sound", base=BASE)
        make_task(tmp_path / "tasks/broken", **{"base": BASE} | task)
        with pytest.raises(InputError, match=said) as refusal:
            run(experiment_on(tmp_path / "tasks", server, 2), tmp_path / "run")
        registry.setblocking(False)
        with pytest.raises(BlockingIOError):
            registry.accept()
    assert "The task broken cannot be played" in str(refusal.value)
    assert (server.requests, (tmp_path / "run").exists()) == ([], False)


def test_a_full_disk_leaves_the_episode_missing(tmp_path, monkeypatch):
    """The containers' files go to a small disk of their own, and the image stays where it is."""
    images = podman("info", "--format={{.Store.GraphRoot}}").strip()
    (disk := tmp_path / "disk").mkdir()
    (settings := tmp_path / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{disk}/files"\nrunroot = "{tmp_path}/state"\n'
        f'[storage.options]\nadditionalimagestores = ["{images}"]'
    )
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(settings))
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=True)
    config = f'[environment]\ndocker_image = "{BASE}"\nworkdir = "/app"'
    monkeypatch.setattr("selfgym.machines.container.container._USUAL_END_SECONDS", 1)
    try:
        # Even at the last start, a disk with so little room is not the agent's fault.
        monkeypatch.setattr("selfgym.engine.rounds.MOST_FAILED_STARTS", 1)
        with pytest.raises(RunStopped, match="disk that holds podman's containers is full"):
            in_container(tmp_path, ["head -c 200M /dev/zero > big; rm big"], config=config)
        assert load(tmp_path / "run").episodes.select("score", "status").rows() == [(None, "missing")]
        # A container that leaves the disk full still ends at once, and gives the room back.
        monkeypatch.setattr("selfgym.engine.rounds._ATTEMPTS", 1)
        with pytest.raises(RunStopped, match="is full"):
            in_container(tmp_path / "left", ["head -c 200M /dev/zero > big"], config=config)
        assert shutil.disk_usage(disk).used < 10 << 20
        (disk / "other").write_bytes(bytes(50 << 20))
        with pytest.raises(InputError, match="is full"):
            in_container(tmp_path / "later", [], config=config)
    finally:
        subprocess.run(["umount", "--recursive", "--lazy", disk], check=True)


def test_auto_moves_to_a_container_only_a_task_that_needs_one_and_check_counts_the_causes(tmp_path):
    podman("tag", BASE, plain := "docker.io/library/debian:selfgym-test")
    tasks = {
        "plain": {},
        "needs-user": {"dockerfile": "WORKDIR /app\nRUN useradd worker && touch /usr/bin/own"},
        "wrong": {"solution": "true"},
        "no-build": {"dockerfile": "RUN false"},
        "no-image": {"base": "127.0.0.1:9/absent"},
        "no-image-either": {"base": "127.0.0.1:9/other"},
        "compose": {"files": {"environment/docker-compose.yaml": ""}},
    }
    for name, task in tasks.items():
        make_task(tmp_path / name, **{"base": plain} | task)
    printed = selfgym("check", tmp_path, "--set", "tasks.pull=false", status=1).stdout
    assert "passed plain (sandbox)" in printed
    assert "passed needs-user (podman)" in printed
    assert {" ".join(line.split()) for line in printed.splitlines()[-5:]} == {
        "2 of 7 tasks passed.",
        "2 failed since an image is missing: no-image, no-image-either",
        "1 failed since its solution does not pass: wrong",
        "1 failed since its image does not build: no-build",
        "1 failed since it needs Harbor: compose",
    }


def test_a_run_does_not_go_on_on_another_kind_of_machine(tmp_path):
    attempt(tmp_path, [])
    with pytest.raises(InputError, match=r"(?s)1 task changed.*tasks\.machine"):
        attempt(tmp_path, [], IN_PODMAN)


@needs_docker
def test_dockers_client_builds_and_plays(tmp_path, monkeypatch):
    task = {
        "dockerfile": f"{ADD_USER}\nUSER worker\nENV BUILT_BY=docker",
        "config": "[environment]\nmemory_mb = 64",
    }
    commands = [f"echo $BUILT_BY $(id -un); {INTERFACES}; touch done; {FORGE}", "tail /dev/zero"]
    with docker_api(monkeypatch):
        episode, seen = in_container(tmp_path, commands, {"machine": "docker"}, **task)
        with pytest.raises(InputError, match="docker does not have the image"):
            in_container(tmp_path / "other", [], {"machine": "docker"}, base="127.0.0.1:9/absent")
    assert (episode["score"], seen[0].splitlines()[:2]) == (1, ["docker worker", "eth0 lo"])
    assert "more than 64 MB" in episode["note"]
    assert containers_of(os.getpid()) == []


def test_an_episode_that_breaks_its_own_machine_is_given_up_but_not_in_an_outage(tmp_path, monkeypatch):
    """The file "outage" stands in for a network that is down, and "no-dns" for one that the agent broke."""
    monkeypatch.setattr("selfgym.engine.rounds._ATTEMPTS", 2)
    curl = "curl() { echo 'curl: (6) Could not resolve host: tools.invalid' >&2; }"
    test = f"{curl}\n[ ! -e no-dns -a ! -e outage ] || curl https://tools.invalid/uv | sh\n{PASS_IF_DONE}"
    config = f'[environment]\ndocker_image = "{BASE}"\nworkdir = "/app"'
    for name, files in {"sound": {}, "down": {"environment/outage": ""}}.items():
        task = make_task(tmp_path / name / "task", test, config=config, files=files)
        (task / "environment/Dockerfile").unlink()

    with Server(typing(["touch no-dns"])) as server:

        def start(name):
            with suppress(RunStopped):
                run(experiment_on(tmp_path / name / "task", server), tmp_path / name / "run")
            return load(tmp_path / name / "run").episodes.row(0, named=True)

        *earlier, last = (start("sound") for _ in range(3))
        assert [episode["status"] for episode in earlier] == ["missing"] * 2
        assert (last["status"], last["score"], len(server.requests)) == ("ungraded", None, 2)
        assert "in 3 starts" in last["note"]
        assert "Could not resolve host" in last["note"]
        monkeypatch.setattr("selfgym.engine.rounds.MOST_FAILED_STARTS", 1)
        assert start("down")["status"] == "missing"


@pytest.mark.parametrize(
    ("asked", "tasks", "at_once"),
    [
        ("cpus = 0.5\nmemory_mb = 64", {}, 2),
        ("cpus = 4096", {}, 1),
        ("cpus = 0.5\nmemory_mb = 900_000_000", {}, 1),
        ("cpus = 4096", {"concurrency": 2}, 2),
    ],
)
def test_containers_together_ask_for_no_more_than_the_host_has(tmp_path, asked, tasks, at_once):
    for name in "ab":
        make_task(tmp_path / "tasks" / name, base=BASE, config=f"[environment]\n{asked}")
    counts = []

    def respond(body):
        until(lambda: counts or len(containers_of(os.getpid())) >= at_once, seconds=30)
        counts.append(len(containers_of(os.getpid())))
        return typing([])(body)

    with Server(respond) as server:
        run(experiment_on(tmp_path / "tasks", server, 2, **tasks), tmp_path / "run")
    assert max(counts) == at_once


def test_the_tests_own_defaults_pull_no_image(tmp_path):
    with pytest.raises(InputError, match=r"podman does not have the image.*tasks\.pull is false"):
        attempt(tmp_path, [], base="127.0.0.1:9/absent")
