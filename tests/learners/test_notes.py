"""The page of notes that summary keeps on worlds and tasks, and the prompts of the worlds."""

import random

import pytest
from support.players import last_of, system_of, wanderer
from support.runs import games, run
from support.server import Server

from selfgym.learners.notes import read_notes

TABLE = "| good | supplier | delivered |\n|---|---|---|\n| flour | Fern | 4 of 5 |\n| rope | Moss | 2 of 2 |"
ONE_UPDATE = {"explore_episodes": 1, "eval_every": 1, "eval_episodes": 1}


def played(tmp_path, game, page, **options):
    def respond(body):
        return "Answer: END, Score: 0." if system_of(body) else page

    with Server(respond) as server:
        learners = [{"name": "summary", **options}]
        found = run(games(server, games=[game], learners=learners, schedule=ONE_UPDATE, runs=1), tmp_path)
    return found, server.requests


def test_on_a_world_a_table_and_its_counts_reach_the_agent(tmp_path):
    page = f"**Known:**\n{TABLE}\n\n## Uncertain\n- Tea: Reed, 1 of 1.\nTry next:\n- None yet."
    _, requests = played(tmp_path, "suppliers", page)
    [asked] = [last_of(body) for body in requests if not system_of(body)]
    assert "beyond the instance" not in asked
    expected = f"## Known\n\n{TABLE}\n\n## Uncertain\n\n- Tea: Reed, 1 of 1."
    assert any(system_of(body).endswith(expected) for body in requests)


@pytest.mark.parametrize(
    ("game", "options", "asked_for"),
    [
        ("trust", {}, "Retain:"),
        ("trust", {"form": "notes"}, "Known:"),
        ("lexicon", {"form": "tips"}, "Retain:"),
    ],
)
def test_the_papers_games_keep_its_tips_unless_told_otherwise(tmp_path, game, options, asked_for):
    found, requests = played(
        tmp_path, game, wanderer({"messages": [{"role": "user", "content": ""}]}), **options
    )
    assert sum(asked_for in last_of(body) for body in requests) == 1
    assert found.snapshot("summary").text.startswith(f"## {asked_for[:-1]}")


def test_a_page_that_is_too_long_keeps_whole_rows_of_its_facts(tmp_path):
    rows = "".join(f"\n| good{number} | Fern | 1 of 1 |" for number in range(100))
    found, _ = played(tmp_path, "suppliers", f"Uncertain:\n- A guess.\nKnown:\n{TABLE}{rows}", max_tokens=200)
    snapshot = found.snapshot("summary")
    assert 180 < snapshot.tokens <= 200
    assert snapshot.text.startswith(f"## Known\n\n{TABLE}")
    assert snapshot.text.endswith("| Fern | 1 of 1 |")


def test_a_title_stays_with_what_it_introduces():
    page = "So:\nKnown:\n- Be brief.\n### flour\n\n- Fern\n- not Moss\n\n- rope:\n  - Reed\n- Stop early."
    notes = ["- Be brief.", "### flour\n- Fern\n- not Moss", "- rope:\n  - Reed", "- Stop early."]
    assert [note.text for note in read_notes(page)] == notes


@pytest.mark.parametrize("item", ["* Avoid: Moss.", "2. Uncertain: Reed.", "* **Avoid:**", "  avoid: Moss"])
def test_a_note_that_begins_like_a_heading_moves_no_fact_under_that(item):
    notes = read_notes(f"Known:\n* Flour is cheap.\n{item}\n* Buy from Fern.")
    assert {note.section for note in notes} == {"known"}
    numbered = read_notes("1. Known:\n- Buy from Fern.\n2. Uncertain: Reed.")
    assert [note.section for note in numbered] == ["known", "uncertain"]


def test_no_line_under_a_heading_is_lost():
    rng = random.Random(0)
    layouts = ["- {}", "  - {}", "1. {}", "| {} |", "### {}", "{}:", "**{}**", "{}", "Try {}", "- Avoid: {}"]
    for _ in range(200):
        lines = [rng.choice(layouts).format(f"fact{number}") for number in range(12)]
        page = "Known:\n" + "".join(line + rng.choice(["\n", "\n\n", "\nUncertain:\n"]) for line in lines)
        kept = "\n".join(note.text for note in read_notes(page))
        assert sorted(kept.splitlines()) == sorted(lines)


@pytest.mark.parametrize("world", ["suppliers", "triage", "potions", "lexicon"])
def test_a_world_explains_end_once_and_calls_no_reward_hidden(tmp_path, world):
    _, requests = played(tmp_path, world, "Known:\n- Nothing much.")
    for system in filter(None, map(system_of, requests)):
        assert system.count("END") == 1
        assert "reward stays hidden" not in system
