"""The models and the baseline of a SEAGym config, as our model and learner."""

from typing import Any

from selfgym.tasks.seagym.keys import Keys

_LEARNERS = {"static": "frozen", "ace": "ace", "tf_grpo": "tfgrpo", "ahe": "ahe"}
_DEEPSEEK = {"base_url": "https://api.deepseek.com/v1", "api_key_env": "DEEPSEEK_API_KEY"}
_PROVIDERS = ("openai", "anthropic", "deepseek")


def convert_model(config: Keys, lost: list[str]) -> dict[str, Any]:
    agent = config.table("rollout_agent")
    agent.skip("name", "class_path")
    name = agent.table("config").get("agent", str) or agent.get("name", str) or "none"
    model = _model(agent, "model_ref", "rollout_model", lost)
    if name != "oracle":
        lost.append(f'rollout_agent "{name}": selfgym\'s own terminal agent plays in its place.')
    if model is None and name != "oracle":
        lost.append(
            "rollout_agent names no model: scripted/reference, which is not a model, stands in. Name one."
        )
    return model or {"name": "scripted/reference"}


def convert_learner(config: Keys, agent_model: dict[str, Any], lost: list[str]) -> dict[str, Any]:
    baseline = config.table("baseline")
    baseline.skip("name")
    class_path = baseline.value("class_path", "seagym.baselines.static")
    name = _LEARNERS.get(class_path.partition(":")[0].removeprefix("seagym.baselines.").partition(".")[0])
    if name is None:
        lost.append(
            f'baseline {class_path} has no counterpart: "frozen", which learns nothing, stands in. '
            "Name a learner, or plug yours in."
        )
    learner: dict[str, Any] = {"name": name or "frozen"}
    if learner["name"] == "frozen":
        return learner
    if name == "tfgrpo":
        options = config.table("rollout_agent").table("config")
        options.expect("attempt_modes", ["train"])
        learner["group_size"] = max(2, attempts := options.value("n_attempts", 1))
        if attempts < 2:
            lost.append(
                "rollout_agent.config.n_attempts is below 2: tfgrpo compares at least 2 rollouts a task."
            )
    model = _model(baseline, "update_model_ref", "update_model", lost)
    return learner | ({"model": model} if model and model != agent_model else {})


def _model(owner: Keys, ref_key: str, usual_ref: str, lost: list[str]) -> dict[str, Any] | None:
    options = owner.table("config")
    table = owner.table("models").table(options.value(ref_key, usual_ref))
    if not (written := table.get("model", str) or options.get("model", str)):
        return None
    provider = table.value("provider", "").lower()
    base_url, key = table.get("api_base", str), table.get("api_key_env", str)
    prefix, _, name = written.partition("/" if "/" in written else ":")
    if prefix in _PROVIDERS and name:
        provider = prefix
    else:
        name = written
    if provider not in _PROVIDERS and not base_url:
        provider = "anthropic" if name.startswith("claude") else "openai"
        if not name.startswith(("claude", "gpt-", "o1", "o3", "o4")):
            lost.append(f'The provider of "{written}" is unknown. Set the model\'s base_url and api_key_env.')
    model = {"name": f"{'anthropic' if provider == 'anthropic' else 'openai'}/{name}"}
    given = {option: value for option, value in (("base_url", base_url), ("api_key_env", key)) if value}
    return model | (_DEEPSEEK if provider == "deepseek" else {}) | given
