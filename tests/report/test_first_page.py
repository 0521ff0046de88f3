"""The first page says what `--json` says, and its figures and tables can go into a paper. No model plays."""

import json
import re
from dataclasses import asdict
from xml.etree import ElementTree

import polars as pl
import pytest
from playwright.sync_api import expect
from support.browser import axe_violations, follow, needs_chromium, reported, saved_svg, visit
from support.cli import selfgym
from support.first_page import numbers_in, rows_of, unexplained_numbers
from support.learning import Student, lesson, skill, writer
from support.players import system_of, wanderer
from support.reported_runs import LONG_NAMES, PRICE, long_sweep, three_comparisons
from support.runs import games, run, stat
from support.server import Raw, Server

from selfgym import RunStopped, load
from selfgym.report.page import write_report

pytestmark = needs_chromium
# The text that lies outside a saved figure, as the browser lays it out.
OUTSIDE = """svg => {
    const edge = svg.getBoundingClientRect();
    return [...svg.querySelectorAll("text")].filter(text => {
        const box = text.getBoundingClientRect();
        return box.left < edge.left - 1 || box.right > edge.right + 1 || box.bottom > edge.bottom + 1;
    }).map(text => text.textContent);
}"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    found = long_sweep(tmp_path_factory.mktemp("sweep"))
    return found, reported(found)


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    """`good` learns to answer at once. `quitter` learns to give up at once, and `slight` gains too little."""

    def respond(body):
        if "Give up." in system_of(body):
            return "No."
        return ("" if "accuracy" in system_of(body) else "Hmm. " * 200) + "\n" + Student(0.5)(body)

    folder = tmp_path_factory.mktemp("priced")
    with Server(respond) as server:
        learners = [writer("good", skill(1)), writer("quitter", "Give up."), writer("slight", skill(0.6))]
        experiment = lesson(folder, server, [*learners, "frozen"], test=30)
        experiment["model"] |= {"price": PRICE}
        experiment["tasks"] |= {"val": 2}
        found = run(experiment, folder / "run")
    return found, reported(found)


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ab")
    return three_comparisons(folder), reported(folder / "out"), folder / "out"


def printed(found, *flags):
    return json.loads(selfgym("stats", found.folder, "--json", *flags).stdout)


@pytest.mark.parametrize("name", ["priced", "swept"])
def test_every_number_and_piece_of_advice_is_the_jsons(page, request, name):
    found, address = request.getfixturevalue(name)
    visit(page, address)
    rows, overall = printed(found), printed(found, "--overall")
    tested = [row for row in rows if row["view"] == "test"]
    cells = {(name, view): rest for name, _, view, *rest in rows_of(page, "#verdicts")}
    assert len(cells) == len(tested)
    for row in tested:
        marks = [mark for mark, key in (("control",) * 2, ("uses the verifier", "uses_verifier")) if row[key]]
        label = row["learner"] + (f" ({', '.join(marks)})" if marks else "") + f" on {row['suite']}"
        keys = ["first", "last", "gain", "gain_low", "gain_high", "learning_tokens", "learning_usd"]
        keys += ["last_tokens", "last_usd", *(["first_tokens", "first_usd"] * bool(row["tokens_change"]))]
        shown = cells[label + (f" ({row['condition']})" if row["condition"] else ""), "test"]
        assert numbers_in(" ".join(shown)) == [row[key] for key in keys if row[key] is not None]

    advice = [row["advice"] for row in tested if row["advice"]]
    assert advice
    expect(page.locator("#advice li")).to_have_text([re.compile(f"{re.escape(each)}$") for each in advice])
    terminal = " ".join(selfgym("stats", found.folder).stdout.split())
    assert all(each in terminal for each in advice)

    is_learning = pl.col("view").fill_null("train") == "train"
    sums = (pl.col("input_tokens") + pl.col("output_tokens")).sum(), pl.sum("usd")
    spent = [found.calls.height]
    for calls in (found.calls, found.calls.filter(is_learning), found.calls.filter(~is_learning)):
        spent += calls.select(sums).row(0)
    assert numbers_in(page.locator("#about").text_content().partition("Spent")[2]) == spent
    by_model = found.calls.group_by("condition").agg(pl.len(), pl.sum("input_tokens", "output_tokens", "usd"))
    spent += [*(value for row in by_model.rows() for value in row[1:]), by_model.height]
    spent += by_model.select(pl.sum("input_tokens", "output_tokens")).row(0)
    counts = [
        sum(row[key] for row in rows if row["condition"] == condition)
        for key in ("steps", "unreadable", "illegal")
        for condition in by_model["condition"]
    ]
    assert unexplained_numbers(page, [rows, overall, spent, counts], LONG_NAMES) == []
    if name == "swept":
        keys = ("suites", "runs", "first", "gain", "gain_low", "gain_high")
        for row, shown in zip(overall, rows_of(page, "#over-games"), strict=True):
            assert numbers_in(" ".join(shown[3:])) == [row[key] for key in keys if row[key] is not None]
        for place in ("#over-games", "#verdicts"):
            expect(page.locator(f"{place} tbody tr").first).to_be_in_viewport()
    explained = page.locator("#terms dt").all_text_contents()
    assert {"score", "cost of learning", "cost of an episode", "no change seen"} <= set(explained)


def test_giving_up_early_repays_nothing_and_a_remark_is_no_problem(page, priced):
    found, address = priced
    visit(page, address)
    expect(page.locator("#remarks")).to_contain_text("answers were inferred")
    expect(page.locator("#problems")).to_have_count(0)
    assert {"improved", "harmed"} <= set(page.locator("#terms dt").all_text_contents())
    follow(page, "#verdicts a", "harmed", has_text="quitter")
    expect(page.locator("main")).to_contain_text("fewer tokens.")
    expect(page.locator("main")).not_to_contain_text("repays")
    assert stat(found, learner="quitter")["payback_tasks"] is None
    page.go_back()
    follow(page, "#verdicts a", "improved", has_text="good")
    expect(page.locator("main")).to_contain_text(
        f"after {stat(found, learner='good')['payback_tasks']} tasks"
    )


def test_a_gain_over_all_games_opens_the_page_though_no_single_game_shows_it(page, tmp_path):
    experiment = games(games=["triage", "suppliers"], learners=["ideal"], runs=4, seed=1)
    found = run(experiment | {"model": {"name": "scripted/reader"}}, tmp_path)
    visit(page, reported(found))
    expect(page.locator("h1")).to_have_text("Over all games, ideal improved. No single game shows it.")


def test_mostly_unreadable_replies_get_a_banner(page, tmp_path):
    with Server(lambda body: "Nice weather." if len(server.requests) % 15 else wanderer(body)) as server:
        found = run(games(server, learners=["frozen"], model={"concurrency": 1}), tmp_path)
    visit(page, reported(found))
    share = stat(found)["unreadable"] / stat(found)["steps"]
    expect(page.locator(".banner")).to_contain_text(
        re.compile(rf"no legal action \({share:.0%}\).*Nice weather")
    )


def test_the_cost_of_a_run_leaves_out_the_unfinished_ones(page, tmp_path):
    def respond(body):
        return Raw(401, "No.") if len(server.requests) > allowed else wanderer(body)

    allowed = 1_000
    with Server(respond) as server:
        experiment = games(server, model={"price": PRICE, "concurrency": 1})
        finished = stat(run(experiment, tmp_path))
        allowed = len(server.requests) + 4
        with pytest.raises(RunStopped):
            run(experiment | {"runs": 3}, tmp_path)
    assert load(tmp_path).episodes.filter(view="train")["run"].n_unique() > 1
    visit(page, reported(tmp_path))
    [row] = rows_of(page, "#verdicts")
    assert numbers_in(row[-2]) == [finished["learning_tokens"], finished["learning_usd"]]
    assert stat(load(tmp_path))["learning_usd"] == finished["learning_usd"]


def test_a_share_or_a_loss_that_is_noise_is_called_so(page, tmp_path):
    found = run(games(games=["suppliers"], learners=["ideal"], runs=2, seed=1), tmp_path)
    row = stat(found)
    assert min(row["lost_exploring"], row["lost_learning"], row["share_low"]) < 0 < 1 < row["share_high"]
    visit(page, reported(found))
    expect(page.locator("#lost li")).to_contain_text(re.compile(r"within noise.*nothing beyond noise"))
    expect(page.locator("#lost li")).not_to_contain_text(re.compile(r"%|lost.* -\d"))
    printed = " ".join(selfgym("stats", tmp_path).stdout.split())
    assert " ".join(page.locator("#lost li").inner_text().split()) in printed
    table = selfgym("stats", tmp_path, "--tables", "markdown", "--table", "lost-gain").stdout
    share, *losses = next(line for line in table.splitlines() if "suppliers" in line).split("|")[6:10]
    assert share.strip() == "within noise"
    assert "within noise" in map(str.strip, losses)
    assert "-" not in "".join(losses)


def test_a_comparisons_page_is_its_json_and_opens_on_the_one_that_ran_last(page, compared):
    results, address, _ = compared
    visit(page, address)
    expect(page.locator("h1")).to_have_text(re.compile(r"^Fail: B \(.*breaks.md\)"))
    expect(page.locator("#about")).to_contain_text(re.compile(r"Candidate 1, the one that ran last · \d{4}-"))
    expect(page.locator("figure h2")).to_have_text(["Looks: candidate 1 against A"])
    listed = rows_of(page, "#candidates")
    assert [(row[0][0], row[1]) for row in listed] == [
        ("1", "harmed"),
        ("3", "no worse"),
        ("2", "out of tasks"),
    ]
    everything = [asdict(result) for result in results.values()]
    names = [*(row[0] for row in listed), *(row[3] for row in listed), *(each["b"] for each in everything)]
    for name, result in results.items():
        follow(page, "#candidates a", name, has_text=name)
        scores = [result.score_b, result.score_a, result.tasks, result.repeats]
        gain = [result.gain, result.gain_low, result.gain_high]
        text = page.locator("#decision p", has_text="scored").text_content()
        assert numbers_in(re.sub(r"\(/.*?\)", "", text))[:7] == [*scores, *gain]
        assert numbers_in(" ".join(next(row for row in listed if name in row[0])[4:])) == gain
        limits = [0.8, 0.2]  # These say what counts as broken.
        assert unexplained_numbers(page, [everything, limits], [*names, result.a]) == []
        kinds = {task: kind for task, kind, *_ in rows_of(page, "#tasks")}
        for kind in ("fixed", "lost", "better", "worse"):
            assert [task for task in kinds if kinds[task] == kind] == getattr(result, kind)
        expect(page.locator("#decision")).to_contain_text(result.advice or "")
    # The task that is still solved two times in three is not lost.
    assert (results["breaks.md"].lost, results["breaks.md"].worse) == (["q1"], ["q2"])
    few, [row] = results["few.md"], load(compared[2]).stats.filter(reason="tasks").to_dicts()
    assert (row["advice"], row["tasks_needed"]) == (few.advice, few.tasks_needed)
    assert f"perhaps {few.tasks_needed} in all" in few.advice


def test_a_comparison_speaks_of_no_learner_and_its_report_lists_the_other_candidates(page, compared):
    results, _, folder = compared
    write_report([folder], folder / "one.html", [results["breaks.md"].condition])
    visit(page, (folder / "one.html").as_uri())
    expect(page.locator("#candidates tbody tr")).to_have_count(3)
    assert axe_violations(page) == []
    for selector, heading in [
        ("#candidates a", "Fail"),
        ("#decision a", "Task q1"),
        ("#sections a[href='#/episodes']", "Episodes"),
        ("#sections a[href='#/charts']", ""),
    ]:
        follow(page, selector, heading)
        words = page.locator("header").text_content() + page.locator("main").text_content()
        assert re.findall(r"(?i)learn\w*|checkpoint|update|snapshot", words) == []


def test_a_sweeps_figures_set_learners_against_each_other_and_cut_no_name_off(page, swept, tmp_path):
    visit(page, swept[1])
    gains = saved_svg(page, "Gain on trust")
    assert "".join(gains.itertext()).replace(" ", "").count("AWQ-int4:inconclusive") == 2
    follow(page, "#sections a[href='#/charts']", "Learning curves")
    learners = saved_svg(page, f"trust, test: openai/{LONG_NAMES[0]}")
    assert {"frozen", "history", "summary"} <= set(learners.itertext())
    models = saved_svg(page, "trust, test: summary")
    assert all(name in "".join(models.itertext()) for name in LONG_NAMES)

    # The reference player is off at first on Snake, and on on Trust.
    assert axe_violations(page) == []
    switches = page.get_by_role("checkbox", name="reference player")
    assert len({switch.is_checked() for switch in switches.all()}) == 2
    page.locator("figure", has_text="snake").locator(switches).first.check()
    expect(switches.and_(page.locator(":not(:checked)"))).to_have_count(0)

    for figure in (gains, learners, models):
        (tmp_path / "figure.svg").write_bytes(ElementTree.tostring(figure))
        page.goto((tmp_path / "figure.svg").as_uri())
        assert page.locator(":root").evaluate(OUTSIDE) == []
    expect(page.locator(".role-legend-label", has_text="random player")).to_have_count(1)
    expect(page.locator(".role-mark text")).to_have_count(0)


def test_one_table_is_chosen_by_name_and_says_what_its_verdicts_allow_for(page, priced):
    found, address = priced
    visit(page, f"{address}#/tables")
    expect(page.locator("#table")).to_contain_text("corrected for 3 comparisons")
    flags = page.locator("main > p code").text_content().split()[3:]
    latex = selfgym("stats", found.folder, *flags).stdout
    assert latex.count(r"\begin{tabular}") == 1
    assert latex.strip().endswith(r"\end{table*}")
    assert re.search(
        r"\\caption\{Gains, on test\..*corrected for 3 comparisons.*\}\n\\label\{tab:gains\}", latex
    )
    assert len(re.findall(r"^q +&", latex, re.M)) == len(rows_of(page, "#table")) == 4
    assert "gains-val: Gains, on val" in selfgym("stats", found.folder, "--table", "gain", status=2).stderr
