"""What `sft` and `grpo` train on. The players are scripted, and the one network has random weights."""

import asyncio
import math
from collections import Counter

import pytest
from support.runs import games, run
from support.tiny import THINKING_TEMPLATE, tiny_model

from selfgym import Experience, Rng, Snapshot, Trajectory, Turn
from selfgym.core.environment import Briefing
from selfgym.games.registry import load_game
from selfgym.learners.grpo import Grpo
from selfgym.learners.sft import Sft

SEVEN = ["chess", "minesweeper", "nullify", "pvz", "snake", "tetris", "trust"]
QUESTION = Briefing("Answer.", "answer", "sample")


class Recorder:
    """A lab that keeps what it is asked to train on."""

    past_turns, prompt_room = False, 100_000

    def __init__(self, rollouts=()):
        self.rng, self.rollouts, self.examples = Rng(0), iter(rollouts), []

    async def rollout(self, like, snapshot):
        return next(self.rollouts)

    async def train(self, snapshot, examples, recipe):
        self.examples = examples
        return {"adapter_model.safetensors": b"weights"}

    def note(self, text):
        pass


async def played(factory, name, player, seed):
    """Each reply starts with its player's name."""
    environment, rng, turns = factory.environment(seed, "explore"), Rng(seed), []
    while not environment.game.done:
        observation, action = environment.observe().text, environment.scripted(player, rng)
        outcome = await environment.act(action)
        turns.append(Turn(observation, action, "", outcome.reward, reply=f"{player}\nAnswer: {action}"))
    score, credits = sum(turn.score for turn in turns), factory.kind.credits_each_step
    return Trajectory(
        f"{player}{seed}", name, "", environment.briefing, tuple(turns), score, credits_each_step=credits
    )


@pytest.mark.parametrize("name", SEVEN)
def test_sft_keeps_most_steps_of_an_expert_and_few_of_random_play(tmp_path, name):
    factory, lab = load_game(name, tmp_path, ""), Recorder()
    players = ["reference"] * 3 + ["random"] * 5
    batch = [asyncio.run(played(factory, name, player, seed)) for seed, player in enumerate(players)]
    asyncio.run(Sft().update(Snapshot(), Experience(tuple(batch), "verifier", 0), lab))
    kept = Counter(example.messages[-1].content.split()[0] for example in lab.examples)
    steps = Counter(turn.reply.split()[0] for each in batch for turn in each.turns)
    assert kept["reference"] / steps["reference"] > 0.5 > kept["random"] / steps["random"]


def answered(reply, score):
    return Trajectory(
        reply, "s", "t", QUESTION, (Turn("Sum?", "4", "", score, reply=reply),), score, score == 1
    )


def test_sft_keeps_the_thinking_and_it_bears_loss(tmp_path):
    pytest.importorskip("torch")
    from selfgym.models.config import ModelConfig
    from selfgym.models.local.options import LocalOptions
    from selfgym.models.local.runtime import Runtime

    lab, reply = Recorder(), "<think>\nTwo twos.\n</think>\n\nSo four.\nAnswer: 4, Score: 0.3."
    asyncio.run(Sft().update(Snapshot(), Experience((answered(reply, 1),), "verifier", 0), lab))
    [example] = lab.examples
    assert example.messages[-1].content == reply.replace("0.3", "1")
    model = ModelConfig(**tiny_model(tmp_path, template=THINKING_TEMPLATE))
    chat = Runtime(model, LocalOptions(chat_template_kwargs={"enable_thinking": True}), tmp_path).chat
    _, trained = chat.example(example.messages, finished=True, shaped=False)
    assert chat.decode(trained).startswith("<think>\nTwo twos.")


def test_grpo_gives_each_reply_its_advantage_within_its_group():
    """The scores 1, 0, 0 and 0 have a mean of 0.25 and a deviation of 0.5. An even group is left out."""
    lab = Recorder([answered(f"Answer: {n}", 0) for n in range(6)])
    experience = Experience((answered("Answer: 4", 1), answered("Answer: 9", 0)), "verifier", 0)

    async def one_group_at_a_time():
        for first in experience.trajectories:
            await Grpo(group_size=4).update(
                Snapshot({"system.md": "Be exact."}), Experience((first,), "verifier", 0), lab
            )

    asyncio.run(one_group_at_a_time())
    assert all("Be exact." in example.messages[0].content for example in lab.examples)
    assert [example.advantage for example in lab.examples] == pytest.approx([1.5, -0.5, -0.5, -0.5], rel=1e-3)


@pytest.mark.parametrize(("advantage", "gains"), [(2, [2.4, 1]), (-2, [-3, -1.6])])
def test_the_loss_of_grpo_matches_a_worked_example(advantage, gains):
    """One token has become 1.5 times as likely, and one half. The base model gives them 0.15 and 0.4."""
    torch = pytest.importorskip("torch")
    from selfgym.models.local.policy import reply_loss

    new, old, base = (torch.tensor(each).log() for each in ([0.3, 0.2], [0.2, 0.4], [0.15, 0.4]))
    drifts = [0.5 - math.log(0.5) - 1, 2 - math.log(2) - 1]
    expected = (0.04 * sum(drifts) - sum(gains)) / 2
    assert reply_loss(new, old, base, advantage, clip=0.2, kl=0.04).item() == pytest.approx(expected)


def test_grpo_moves_a_network_toward_the_reward_and_trains_on_no_held_out_episode(tmp_path):
    pytest.importorskip("torch")
    learner = {
        "name": "grpo",
        "feedback": "verifier",
        "group_size": 4,
        "learning_rate": 0.02,
        "kl": 0,
        "epochs": 4,
    }
    experiment = games(
        games=[{"name": "trust", "options": {"rounds": 1}}],
        learners=[learner],
        model=tiny_model(tmp_path / "tiny") | {"temperature": 2, "decoder": "short"},
        schedule={"explore_episodes": 8, "batch_size": 4, "eval_every": 8, "eval_episodes": 12},
    )
    found = run(experiment, tmp_path / "run")
    steps = found.steps.join(found.episodes.filter(view="test"), on="episode")
    cheats = [steps.filter(checkpoint=x)["action"].eq("cheat").mean() for x in (0, 8)]
    assert cheats[0] < 0.8 < cheats[1]
    sources = found.snapshot("grpo").sources("adapter/adapter_model.safetensors")
    assert {key.split("/")[3] for key in sources} == {"train", "rollout"}
