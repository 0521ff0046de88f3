"""Several models on one environment."""

import pytest
from support.runs import run
from support.server import Server
from support.shops import shop, shop_people

from selfgym import InputError


def test_models_are_compared_only_with_one_user_for_all(tmp_path):
    with Server(shop_people) as server:
        experiment = shop(server, test=1)
        experiment["model"] = [experiment["model"] | {"name": name} for name in ("openai/a", "openai/b")]
        user = experiment.pop("user")
        with pytest.raises(InputError, match=r"its own user.*\[user\]"):
            run(experiment, tmp_path)
        assert not server.requests
        assert run(experiment | {"user": user}, tmp_path).episodes.height == 2
