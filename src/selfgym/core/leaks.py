"""What readers of the results are told when an agent was let out of its sandbox."""


def leak_warnings(isolation: str | None, has_network: bool) -> list[str]:
    ways = {"ran on the host, with no sandbox": isolation == "none", "had the network": has_network}
    return [
        f"The agent {way}, so state and answers could leak between episodes." for way in ways if ways[way]
    ]
