"""What a user's class can do, and what comes of its mistakes and of the agent's."""

import pytest
from support.cli import selfgym
from support.runs import games, run
from support.server import Server
from support.shops import in_turn, own
from support.tool_use import calling, prompt_of, results_in

import selfgym as library
from selfgym import InputError, RunStopped

pytestmark = pytest.mark.usefixtures("in_tmp_path")
ADDER = """
class Own(Base):
    max_steps = 5

    @selfgym.tool
    def add(self, a: int, b: int = 1):
        '''Adds two numbers.

        Args:
            a: The first.
        '''
        if a < 0:
            raise selfgym.ToolError("Too small.")
        self.sums = [*getattr(self, "sums", []), a + b]
        return self.sums

    @selfgym.tool
    async def repeat(self, times: int):
        '''Repeats a word.'''
        return "word " * times
"""


def test_calls_run_in_order_and_the_agent_is_told_of_its_mistakes(tmp_path):
    calls = [
        ("add", {"a": 1}),
        ("add", {"a": "2", "b": 5}),
        ("ad", {}),
        ("add", '{"a": 1'),
        ("add", {"a": "x", "c": 1}),
    ]
    with Server(in_turn([*calls, ("add", {"a": -1}), ("repeat", {"times": 10**6})])) as server:
        found = run(own(tmp_path, server, ADDER), "out")
    first, second, unknown, broken, unfit, refused, huge = results_in(server.requests[-1])
    assert (first, second, refused) == ("[2]", "[2,7]", "Error: Too small.")
    assert unknown == 'Error: There is no tool "ad". Did you mean "add"?'
    assert broken.startswith("Error: The arguments must be one JSON object.")
    assert "a: Input should be a valid integer" in unfit
    assert "c: Extra inputs" in unfit
    assert len(huge) < 50_100
    assert found.episodes["score", "tool_calls"].rows() == [(1, 7)]
    tool = prompt_of(server.requests[0]).tools[0]
    assert (tool.description, tool.parameters["required"]) == ("Adds two numbers.", ["a"])
    assert tool.parameters["properties"]["a"] == {"type": "integer", "description": "The first."}


def test_endless_calls_end_at_the_limit_and_results_are_cut_to_fit(tmp_path):
    with Server(lambda body: calling(body, "", ("repeat", {"times": 9_000}))) as server:
        experiment = own(tmp_path, server, ADDER)
        experiment["model"]["max_input_tokens"] = 2_000
        found = run(experiment, "out")
    assert found.episodes["status", "steps", "note"].rows() == [
        ("ok", 5, "It was ended after 5 replies, which is max_steps.")
    ]
    assert all("left out" in results_in(body)[-1] for body in server.requests[1:])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / 0", r"Own.work raised ZeroDivisionError: division by zero \(own.py, line 21\)"),
        ("while True: time.sleep(0.01)", r"Own.work took more than 0.3 s"),
        ("raise SystemExit", "Own.work raised RuntimeError"),
        ("return object()", "neither text nor JSON"),
        ("self.ask('boss', 'Hello')", 'takes the role "user" or "judge"'),
    ],
)
def test_a_tool_that_fails_leaves_its_episode_missing_and_once_mended_nothing_is_paid_twice(
    tmp_path, body, words
):
    code = """
    class Own(Base):
        timeout = 0.3
        @classmethod
        def tasks(cls):
            return [{"id": "bad"}, {"id": "good"}]
        @selfgym.tool
        def work(self):
            if self.task["id"] == "bad":
                BODY
    """
    with Server(in_turn([("work", {})])) as server:
        with pytest.raises(RunStopped, match=words):
            run(own(tmp_path, server, code.replace("BODY", body)), "out")
        assert dict(library.load("out").episodes["task", "status"].rows()) == {"bad": "missing", "good": "ok"}
        assert run(own(tmp_path, server, code.replace("BODY", "pass")), "out").complete
    assert len(server.requests) == 4


def test_64_episodes_are_in_their_tools_at_once_each_on_one_thread_and_built_once(tmp_path):
    code = """
    import threading
    everyone, built = threading.Barrier(64, timeout=30), []

    class Own(Base):
        def __init__(self):
            built.append(self.task["id"])
            self.thread = threading.get_ident()
        @classmethod
        def tasks(cls):
            return [{"id": number} for number in range(64)]
        @selfgym.tool
        def wait(self):
            everyone.wait()
        def grade(self):
            return self.thread == threading.get_ident() and len(built) == 64
    """
    with Server(in_turn([("wait", {})])) as server:
        assert run(own(tmp_path, server, code), "out").episodes["score"].to_list() == [1] * 64


def test_schemas_options_async_methods_and_a_judge(tmp_path):
    code = """
    class Own(Base):
        tools = [{"name": "say", "input_schema": {"properties": {"word": {"enum": ["yes"]}}}}]

        def __init__(self, greeting: str = "Hi."):
            self.greeting = greeting
        @property
        def rules(self):
            return f"Greet with {self.greeting}"
        async def call(self, name, arguments):
            return arguments
        async def grade(self):
            return selfgym.Grade(await self.ask("judge", self.transcript()) == "good", "Judged.")
        def close(self):
            open(FOLDER + "/closed", "w").close()
    """.replace("FOLDER", repr(str(tmp_path)))
    playing = in_turn([("say", {"word": "no"}), ("say", {"word": "yes"})])
    with Server(lambda body: "good" if body["model"] == "judge" else playing(body)) as server:
        experiment = own(tmp_path, server, code, judge={"name": "openai/judge", "base_url": server.url})
        experiment["tasks"]["sources"] = [{"path": "own.py:Own", "options": {"greeting": "Yo."}}]
        found = run(experiment, "out")
    assert server.requests[0]["messages"][0]["content"] == "Greet with Yo."
    judged = server.requests[-1]["messages"][0]["content"].splitlines()
    assert judged[:2] == ["User: Begin.", 'Agent calls: say({"word": "no"})']
    assert judged[3:] == [
        "Result: Error: The arguments do not fit. word: 'no' is not one of ['yes'].",
        'Result: {"word":"yes"}',
        "Agent: Bye.",
    ]
    assert (found.episodes["score"][0], found.calls["role"][-1]) == (1, "judge")
    assert (tmp_path / "closed").exists()


@pytest.mark.parametrize(
    ("marks", "sizes", "expected"),
    [
        (["train"] * 4 + ["test"] * 2 + ["dev"], {}, {"train": 4, "test": 2, "val": 1}),
        (["train"] * 4 + [None] * 3, {"val": 1}, {"train": 3, "test": 3, "val": 1}),
        ([None] * 4 + ["Test"] * 3, {"train": 2, "test": 1}, {"train": 2, "test": 1}),
    ],
)
def test_a_tasks_own_split_holds(tmp_path, marks, sizes, expected):
    code = f"""
    class Own(Base):
        @classmethod
        def tasks(cls):
            return [{{"id": number, "split": mark}} for number, mark in enumerate({marks})]
    """
    with Server(in_turn()) as server:
        experiment = own(tmp_path, server, code, schedule={"replay_tasks": 0})
        experiment["tasks"] = {"sources": ["own.py:Own"], **sizes}
        played = run(experiment, "out").episodes.filter(kind="scheduled")["view", "task"].unique()
    assert dict(played.group_by("view").len().rows()) == expected
    assert all((marks[int(task)] or view).lower() in (view, "dev", "train") for view, task in played.rows())
    assert not any(marks[int(task)] == "train" for task in played.filter(view="test")["task"])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("class Own: pass", "subclass of selfgym.Environment"),
        ("class Own(selfgym.Environment): pass", 'no method "tasks"'),
        ("class Own(Base):\n def tasks(self): return []", "@classmethod"),
        (
            "class Own(Base):\n tasks = classmethod(lambda _: [{'id': 1}, {'id': '1'}])",
            'two rows have the id "1"',
        ),
        ("class Own(Base):\n tasks = classmethod(lambda _: [{'split': 'tset'}])", 'Did you mean "test"'),
        ("class Own(Base):\n @selfgym.tool\n def start(self): ...", 'cannot be called "start"'),
        ("class Own(Base):\n @selfgym.tool\n def f(self, *all): ...", 'tool "f" needs named parameters'),
        ("class Own(Base):\n tools = [{'name': 'f'}]", r"write call\(self"),
    ],
)
def test_a_class_that_is_wrong_is_refused_before_any_call(tmp_path, code, words):
    with pytest.raises(InputError, match=words):
        run(own(tmp_path, None, code), "out")


@pytest.mark.parametrize(
    ("member", "words"),
    [
        ({"start": lambda self: f"At {id(self)} {__import__('time').time()}"}, "would pay again"),
        ({"start": lambda self: None}, "must return what the user says"),
        ({"grade": lambda self: "good"}, "must return a finite number"),
        ({"grade": lambda self: True}, "does nothing gets full marks"),
        ({"f": library.tool(lambda self: 1)}, "Give it a docstring"),
        ({"f": library.tool(lambda self, key: {}[key])}, "Raise selfgym.ToolError"),
    ],
)
def test_check_environment_finds_the_usual_mistakes(member, words):
    sound = {
        "tasks": classmethod(lambda _: [{"id": "a"}]),
        "start": lambda self: "Go.",
        "grade": lambda self: 0,
    }
    library.check_environment(type("Sound", (library.Environment,), sound))
    with pytest.raises(InputError, match=words):
        library.check_environment(type("Flawed", (library.Environment,), sound | member))


def test_the_command_checks_a_class(tmp_path):
    own(tmp_path, None, "class Own(Base):\n def start(self): return self.task['text']")
    assert "FAILED one: Own.start raised KeyError" in selfgym("check", "own.py:Own", status=1).stdout


GAME = """
import random, threading, selfgym
both, threads = threading.Barrier(2, timeout=30), set()

def log(event, seed):
    if seed:  # The seed 0 is for the try-out.
        with open(__file__ + ".log", "a") as file:
            file.write(event + " ")

class Slow(selfgym.Game):
    def __init__(self, seed, mode):
        super().__init__(seed, mode)
        log("built", seed)
        self.thread = threading.get_ident()
        LUCK
    def rules(self):
        return "Say anything."
    def observe(self):
        return "Ready."
    def actions(self):
        return selfgym.Actions(selfgym.OneOf(("go",)), ("0", "1"))
    def play(self, action):
        log("played", self.seed)
        reward = 0
        if action == "wait":
            both.wait()
            reward = self.thread == threading.get_ident()
        elif action == "count":
            threads.add(threading.current_thread())
            reward = len(threads)
        return selfgym.Outcome(float(reward), terminated=True)
"""


@pytest.mark.parametrize(("luck", "action"), [("", "wait"), ("random.seed(seed); random.random()", "count")])
def test_a_plug_in_game_is_built_once_on_a_thread_of_its_own_unless_it_seeds_a_shared_generator(
    tmp_path, luck, action
):
    (tmp_path / "slow.py").write_text(GAME.replace("LUCK", luck))
    with Server(lambda _: f"Answer: {action}") as server:
        schedule = {"explore_episodes": 0}
        found = run(games(server, games=["slow.py:Slow"], learners=["frozen"], schedule=schedule), "out")
    assert found.episodes["score"].to_list() == [1, 1]
    events = (tmp_path / "slow.py.log").read_text().split()
    assert events.count("built") == events.count("played") + 1  # One more is built to measure a prompt.


def test_a_game_that_seeds_a_shared_generator_only_in_a_step_keeps_its_own_luck(tmp_path):
    step = """random.seed(self.seed)
        time.sleep(0.2 if action == "draw" else 0)
        reward = random.random() == random.Random(self.seed).random()"""
    game = (
        GAME.replace("LUCK", "").replace("reward = 0", step).replace("import random", "import time, random")
    )
    (tmp_path / "slow.py").write_text(game)
    with Server(lambda _: "Answer: draw") as server:
        schedule = {"explore_episodes": 0}
        found = run(games(server, games=["slow.py:Slow"], learners=["frozen"], schedule=schedule), "out")
    assert found.episodes["score"].to_list() == [1, 1]


def test_a_default_from_pydantic_holds_and_a_set_is_written_in_order(tmp_path):
    code = """
    from pydantic import Field

    class Own(Base):
        @selfgym.tool
        def tags(self, count: int = Field(9, description="How many.")):
            return {"tags": {f"t{number}" for number in range(count)}}
    """
    with Server(in_turn([("tags", {})])) as server:
        run(own(tmp_path, server, code), "out")
    assert results_in(server.requests[-1]) == ['{"tags":["t0","t1","t2","t3","t4","t5","t6","t7","t8"]}']


def test_a_forgotten_await_is_no_score(tmp_path):
    code = "class Own(Base):\n async def grade(self): return self.ask('judge', 'Good?') == 'Bye.'"
    with Server(in_turn()) as server, pytest.raises(RunStopped, match="must await ask"):
        run(own(tmp_path, server, code), "out")


def test_val_takes_whole_clusters_and_one_row_cannot_be_in_two_splits(tmp_path):
    rows = [{"n": n, "customer": n // 3, "split": "train" if n < 12 else "test"} for n in range(18)]
    code = "class Own(Base):\n tasks = classmethod(lambda _: {})"
    with Server(in_turn()) as server:
        sizes = {"train": None, "val": 2, "cluster": "customer"}
        assert (
            run(own(tmp_path, server, code.format(rows), tasks=sizes), "out")
            .episodes.filter(view="val")
            .height
            == 3
        )
        with pytest.raises(InputError, match="two rows have the id"):
            run(own(tmp_path, server, code.format([*rows, rows[0] | {"split": "test"}])), "twice")
