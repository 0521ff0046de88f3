import gc
import os
import re
import shutil

import pytest
from hypothesis import settings
from support.containers import engine  # noqa: F401

from selfgym.models.providers import PROVIDERS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_keys_and_no_telemetry():
    with pytest.MonkeyPatch.context() as patch:
        prefixes = tuple(f"{name.upper()}_" for name in (*PROVIDERS, "aws", "google"))
        for name in [name for name in os.environ if name.startswith(prefixes)]:
            patch.delenv(name)
        patch.setenv("SELFGYM_PRICES_URL", "")
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        patch.setenv("HARBOR_TELEMETRY", "0")
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        patch.setenv(
            "CONTAINERS_REGISTRIES_CONF", os.path.join(os.path.dirname(__file__), "support/registries.conf")
        )
        yield


@pytest.fixture(autouse=True, scope="session")
def no_docker_engine(tmp_path_factory):
    """Docker has no way to block registries, so its client finds only an engine that a test has started."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("DOCKER_CONTEXT", raising=False)
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.getbasetemp()}/no-engine")
        yield


@pytest.fixture
def tmp_path(tmp_path_factory):
    """A folder that is not named after its test, unlike pytest's own.

    Errors quote paths, so a test would otherwise find the words of its own name in any error.
    """
    return tmp_path_factory.mktemp("case")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_collection_finish():
    """Each full collection of garbage would otherwise walk the millions of objects that torch imports."""
    gc.freeze()
    gc.set_threshold(20_000)


def _lacks_sandbox():
    """An ordinary user may be unable to have one. For root, one that does not start is a failure."""
    from selfgym.machines.sandbox import has_sandbox

    return not (shutil.which("bwrap") if os.geteuid() == 0 else has_sandbox())


def pytest_runtest_setup(item):
    if item.get_closest_marker("sandbox") and _lacks_sandbox():
        pytest.skip("needs bubblewrap, and user namespaces")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Some tests need the sandbox only for one of their examples, and have no mark."""
    try:
        return (yield)
    except Exception as error:
        if re.search(r"The sandbox (needs|\(.*cannot start)", str(error)) and _lacks_sandbox():
            pytest.skip("needs bubblewrap, and user namespaces")
        raise
