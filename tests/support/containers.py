"""Real containers for tests. The base image is made here from Debian's packages, so no registry is asked."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from support.runs import until
from support.terminal import attempt

BASE = "localhost/selfgym-test-base:1"
CONFIGURATION = Path(__file__).with_name("containers.conf")
HAS_ENGINE = os.geteuid() == 0 and all(map(shutil.which, ("podman", "debootstrap")))
IN_PODMAN = {"machine": "podman", "pull": False}


def podman(*arguments, **options):
    return subprocess.run(
        ["podman", *arguments], capture_output=True, text=True, check=True, **options
    ).stdout


def make_base():
    with FileLock(Path(tempfile.gettempdir(), "selfgym-test-base.lock")):
        if podman("images", "--quiet", BASE):
            return
        listing = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
        suite, mirror = min(subprocess.check_output(listing, text=True).splitlines()).split()
        with tempfile.TemporaryDirectory() as root:
            subprocess.run(
                ["debootstrap", "--variant=minbase", suite, root, mirror], check=True, capture_output=True
            )
            os.chmod(root, 0o755)
            shutil.rmtree(f"{root}/var/cache/apt")
            with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as archive:
                podman("import", "-", BASE, stdin=archive.stdout)


@pytest.fixture
def engine(monkeypatch):
    """Podman, with the base image."""
    if not HAS_ENGINE:
        pytest.skip("needs Podman, debootstrap and root")
    monkeypatch.setenv("CONTAINERS_CONF", str(CONFIGURATION))
    make_base()


@contextmanager
def docker_api(monkeypatch):
    """Podman's Docker API, on a socket that Docker's client is pointed at."""
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix://{folder}/socket"
        # Podman leaves a file "oom" in its folder when a container runs out of memory.
        with subprocess.Popen(["podman", "system", "service", "--time=0", address], cwd=folder) as service:
            try:
                until(Path(folder, "socket").exists, service)
                monkeypatch.setenv("DOCKER_HOST", address)
                yield
            finally:
                service.terminate()


def in_container(folder, commands, tasks=None, **task):
    return attempt(folder, commands, IN_PODMAN | (tasks or {}), **{"base": BASE} | task)


def containers_of(process_id):
    return podman("ps", "--all", "--quiet", f"--filter=label=selfgym.owner={process_id}").split()
