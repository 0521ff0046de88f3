"""Converts the models and the baseline of a SEAGym config to a model and a learner."""

from typing import Any

from selfgym.tasks.seagym.config_table import ConfigTable

_LEARNERS = {
    "static": "frozen",
    "ace": "ace",
    "tf_grpo": "tfgrpo",
    "ahe": "ahe",
    "gepa": "gepa",
    "prompt_refine": "summary",
}
_ACE_FEEDBACK = {"reward_only": "reward", "public_feedback": "verifier", "gt_labels": "reference"}
# These only say how SEAGym installs and starts a method's own code.
_PLUMBING = ("project_dir", "python_bin", "setup_commands", "setup_timeout_sec", "runtime_env", "max_workers")
_DEEPSEEK = {"base_url": "https://api.deepseek.com/v1", "api_key_env": "DEEPSEEK_API_KEY"}
_PROVIDERS = ("openai", "anthropic", "deepseek")


def convert_model(config: ConfigTable, lost: list[str]) -> dict[str, Any]:
    agent = config.table("rollout_agent")
    agent.skip("name", "class_path")
    name = agent.table("config").get("agent", str) or agent.get("name", str) or "none"
    model = _model(agent, "model_ref", "rollout_model", lost)
    if name != "oracle":
        lost.append(f'rollout_agent "{name}": selfgym\'s own terminal agent plays in its place.')
    if model is None and name != "oracle":
        lost.append(
            "rollout_agent names no model, so the scripted reference player is used. Name one in [model]."
        )
    return model or {"name": "scripted/reference"}


def convert_learner(config: ConfigTable, agent_model: dict[str, Any], lost: list[str]) -> dict[str, Any]:
    baseline = config.table("baseline")
    baseline.skip("name")
    class_path = baseline.value("class_path", "seagym.baselines.static")
    module = class_path.partition(":")[0].removeprefix("seagym.baselines.")
    name = _LEARNERS.get(module.partition(".")[0])
    if name is None:
        lost.append(
            f'baseline {class_path} has no counterpart, so "frozen" is used, which learns nothing. '
            "Name a learner, or plug yours in."
        )
    learner: dict[str, Any] = {"name": name or "frozen"}
    if learner["name"] == "frozen":
        return learner
    settings = baseline.table("config")
    settings.skip(*_PLUMBING)
    learner |= _method_options(learner["name"], settings)
    if name == "summary":
        lost.insert(0, 'prompt_refine has no counterpart. "summary" also rewrites one text after each batch.')
    if name == "tfgrpo":
        options = config.table("rollout_agent").table("config")
        options.skip_if("attempt_modes", ["train"])
        attempts = options.value("n_attempts", 1)
        learner["group_size"] = max(2, attempts)
        if attempts < 2:
            lost.append(
                "rollout_agent.config.n_attempts is below 2: tfgrpo compares at least 2 rollouts a task."
            )
    model = _model(baseline, "update_model_ref", "update_model", lost)
    if model and model != agent_model:
        learner["model"] = model
    return learner


def _method_options(name: str, settings: ConfigTable) -> dict[str, Any]:
    """A setting that is absent has SEAGym's default, which is not always selfgym's."""
    if name == "ace":
        settings.skip_if("epochs", 1)
        settings.skip_if("update_mode", "batch_reflect_then_update")
        mode = settings.data.get("feedback_mode", "reward_only")
        if isinstance(mode, str) and mode in _ACE_FEEDBACK:
            settings.skip("feedback_mode")
        # SEAGym's ACE studies the episodes that it is given, and tries none again.
        return {"feedback": _ACE_FEEDBACK.get(str(mode), "reward"), "rounds": 0}
    if name == "tfgrpo":
        has_reference = settings.value("given_ground_truth", False)
        skips = settings.value("only_partial_correct", False) and has_reference
        return {"feedback": "reference" if has_reference else "reward"} | (
            {"skip_equal_groups": True} if skips else {}
        )
    if name == "gepa":
        return {"rollouts": settings.value("max_metric_calls", 16)}
    return {}


def _model(owner: ConfigTable, ref_key: str, usual_ref: str, lost: list[str]) -> dict[str, Any] | None:
    """The settings of the model that an agent or a baseline names, or None if it names none.

    Its config has a key, `ref_key`, that picks an entry of its "models". `usual_ref` is that key's default.
    """
    options = owner.table("config")
    table = owner.table("models").table(options.value(ref_key, usual_ref))
    written = table.get("model", str) or options.get("model", str)
    if not written:
        return None
    provider = table.value("provider", "").lower()
    base_url = table.get("api_base", str)
    key_variable = table.get("api_key_env", str)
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
    if provider == "deepseek":
        model |= _DEEPSEEK
    if base_url:
        model["base_url"] = base_url
    if key_variable:
        model["api_key_env"] = key_variable
    return model
