"""Episodes and training on a Ray cluster. The store, the keys and all HTTP calls stay on this machine."""

import asyncio
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from selfgym.core.errors import InputError, missing_extra
from selfgym.core.plugins import is_installed
from selfgym.engine.calls.models import Models
from selfgym.engine.executors.local import Executor
from selfgym.experiment.plan import Plan
from selfgym.store.records import AGENT

if TYPE_CHECKING:
    from selfgym.tasks.terminal.images import NeededImage

_ADDRESS = re.compile(r"(?:ray://)?\[?([\w.:-]+?)\]?:(\d{1,5})")
_CONNECT_SECONDS = 10


async def join_cluster(address: str, plan: Plan, models: Models, images: Sequence["NeededImage"]) -> Executor:
    """Never starts a cluster: Ray would then contact cloud metadata addresses."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f'--ray "{address:.80}": give the HOST:PORT that `ray start --head` printed.')
    if not is_installed("ray"):
        raise missing_extra("ray", "--ray")
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(*parts.groups()), _CONNECT_SECONDS)
        writer.close()
    except (OSError, OverflowError, UnicodeError):
        raise InputError(f"--ray: nothing answers at {address}. Start the cluster first.") from None
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    from selfgym.engine.executors.ray.driver import Cluster, ModelOnCluster

    cluster = Cluster(plan, models)
    try:
        await cluster.join(address)
        await cluster.prepare_images(images)
    except BaseException:
        await cluster.close()
        raise
    agent = models.roles[AGENT]
    if agent.config.is_local:
        models.substitute(agent.model, ModelOnCluster(cluster))
    return cluster
