import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfgym.replies import FORMATS

ACTION = FORMATS["action"]
COMMAND = FORMATS["command"]


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: cheat, Score: -1.",
        "**Answer: cheat, Score: -1.**",
        "**Answer:** cheat, **Score:** -1",
        "*Answer*: _cheat_, *Score*: -1",
        "### Answer: cheat, Score: -1",
        '"Answer: cheat, Score: -1."',
        "Answer: <cheat>, Score: <-1>.",
        "Answer: `cheat`, Score: `-1`",
        "```\nAnswer: cheat, Score: -1.\n```",
        "Answer: \\boxed{cheat}, Score: \\boxed{-1}",
        "$\\boxed{\\text{Answer: cheat, Score: -1}}$",
        "Answer: $\\text{cheat}$, Score: $-1$",
        "ANSWER: cheat, SCORE: -1.0",
        "Final Answer: cheat, Score: −1",
        "Answer：cheat，Score：-1",
        "Answer:\ncheat\nScore:\n-1",
        "## Answer\ncheat\n\nScore: -1",
        "Answer: cheat, Score: -1.\n\nI hope that this works out.",
        "Answer: collaborate, Score: 2.\nNo, wait.\nAnswer: cheat, Score: -1.",
        "<think>Answer: collaborate, Score: 2.</think>Answer: cheat, Score: -1.",
        "Answer: collaborate, Score: 2.</think>\nAnswer: cheat, Score: -1.",
        "Answer: cheat, Score: -1.\n<think>Answer: collaborate, Score: 2.</think>",
        "Answer: cheat, Score: -1.\r\n",
    ],
)
def test_decorated_replies_read_as_the_plain_one(reply):
    assert ACTION.parse(reply)[:2] == ("cheat", -1)


@pytest.mark.parametrize(
    ("written", "score"),
    [
        ("+1", 1),
        (".5", 0.5),
        ("1/16", 0.0625),
        ("1.", 1),
        ("0.", 0),
        ("nan", None),
        ("inf", None),
        ("1/0", None),
        ("1e999", None),
        ("-1e200", None),
        ("1e100", 1e100),
        ("high", None),
        ("0 or 1", None),
        ("", None),
    ],
)
def test_a_score_is_read_or_missing_and_the_action_still_plays(written, score):
    assert ACTION.parse(f"Answer: UP, Score: {written}")[:2] == ("UP", score)


@pytest.mark.parametrize(
    ("written", "action"),
    [
        ("A:(3,4), B:(0,12)", "A:(3,4), B:(0,12)"),
        ("flag ( 3 , 4 )", "flag (3,4)"),
        ("uncover （3，4）", "uncover (3,4)"),
        ("3 90°", "3 90"),
        ("X 2 0; W 1 1", "X 2 0; W 1 1"),
        ("", ""),
    ],
)
def test_actions_keep_their_own_punctuation(written, action):
    assert ACTION.parse(f"Answer: {written}, Score: 0.").action == action


@pytest.mark.parametrize(
    "reply", ["", "I would cheat.", "<think>Answer: cheat, Score: 3.", "Answer: <ACTION>, Score: <NUMBER>."]
)
def test_a_reply_with_no_answer(reply):
    assert ACTION.parse(reply).action is None


def test_an_answer_that_the_token_limit_cut_is_not_played():
    assert ACTION.parse("Answer: A:(3,4), B:(0,1", cut_off=True).action is None


@given(st.text("ab `\n$~", min_size=1).map(str.strip).filter(lambda text: text and "~~~" not in text))
def test_a_command_reads_back_as_it_was_written(command):
    assert COMMAND.parse(COMMAND.past_turn(command, 0.5))[:2] == (command, 0.5)
