"""selfgym gate"""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.exits import exit_with_verdict
from selfgym.cli.terminal import announce_report, warn

if TYPE_CHECKING:
    from selfgym.analysis.gate import GateResult
    from selfgym.estimate.gate import GatePreview

_MOST_CASES_LISTED = 40


@click.command(cls=Command)
@click.argument(
    "paths", metavar="[PATH]...", type=flags.PATH, nargs=-1, help="Only the skills in these folders."
)
@click.option("--base", metavar="REVISION", help="What to compare with: main by default, or none.")
@flags.MODEL
@click.option("--agent", metavar="PRESET", help="An agent such as codex or claude-code plays.")
@click.option(
    "--config", metavar="FILE", type=flags.PATH, help="[model], [judge], [agent] and [budget], in TOML."
)
@click.option(
    "--out",
    metavar="DIR",
    type=flags.PATH,
    default="runs/gate",
    help="It keeps every comparison, and resumes them.",
)
@click.option("--dry-run", is_flag=True, help="List the skills, cases, checks and price.")
@click.option("--worth", type=float, help="The smallest gain that a new skill must bring. 0.1 by default.")
@click.option("--allow-untested", is_flag=True, help="Pass skills that have no evals.")
@click.option("--max-episodes", type=int, help="The most that each side of a skill may play.")
@flags.AS_JSON
@flags.MARKDOWN
@click.option("--junit", metavar="FILE", type=flags.PATH, help="Write the results as JUnit XML.")
@flags.BASE_URL
@flags.CONCURRENCY
@flags.SETS
@flags.REPORT
def gate(
    paths: Sequence[Path],
    base: str | None,
    model: str | None,
    agent: str | None,
    config: Path | None,
    out: Path,
    dry_run: bool,
    worth: float | None,
    allow_untested: bool,
    max_episodes: int | None,
    as_json: bool,
    markdown: Path | None,
    junit: Path | None,
    base_url: str | None,
    concurrency: int | None,
    sets: Sequence[str],
    report: bool,
) -> None:
    """Test each skill that has changed in this repository, with the evals that lie beside it.

    A changed skill must break nothing, and a new one must be better than none. It exits with 0 if all pass,
    3 if one fails, and 4 if one stays undecided.
    """
    from selfgym.cli.layout import print_json
    from selfgym.core.documents import read_toml
    from selfgym.core.files import replacing, require_writable
    from selfgym.experiment.gate import GatePlan, GateSettings
    from selfgym.experiment.load import merged

    changes = flags.overrides(sets, model=model, base_url=base_url, concurrency=concurrency)
    written = merged(read_toml(config) if config else {}, changes)
    written = merged(written, {"agent": {"preset": agent}} if agent else {})
    plan = GatePlan(list(paths), GateSettings(written, config, base, worth, max_episodes, allow_untested))
    if dry_run:
        from selfgym.estimate.gate import preview

        found = preview(plan)
        print_json(asdict(found)) if as_json else _print_preview(found)
        plan.require_sound()
        return

    from selfgym.analysis.gate import gate_result, read_gate
    from selfgym.cli.progress import with_progress
    from selfgym.engine.compare.gate import play_gate
    from selfgym.report.refresh import Reporting
    from selfgym.report.text.gate import as_junit, as_markdown_summary

    for path in filter(None, (markdown, junit)):
        require_writable(path)
    comparisons = plan.comparisons()
    for note in plan.notes:
        warn(note)
    with Reporting(out, report and bool(comparisons), announce_report):
        if comparisons:
            with_progress(partial(play_gate, plan.record, comparisons, out))
        result = read_gate(out) if comparisons else gate_result(plan.record, [])
        print_json(asdict(result)) if as_json else print_result(result)
    if markdown is not None:
        with replacing(markdown) as file:
            file.write(as_markdown_summary(result).encode())
    if junit is not None:
        with replacing(junit) as file:
            file.write(as_junit(result))
    exit_with_verdict(result.passed, result.outcome == "undecided")


def print_result(result: "GateResult", is_running: bool = False) -> None:
    from selfgym.cli.layout import print_blocks, wrapped
    from selfgym.report.text import gate as text
    from selfgym.report.text.markup import as_text

    blocks = [text.headline(result), as_text(text.skills_sheet(result)) if result.skills else ""]
    for skill in text.by_urgency(result):
        if lines := [wrapped(line, "- ", "  ") for line in text.findings(skill)]:
            blocks.append("\n".join([skill.skill, *lines]))
    print_blocks([*blocks, *map(wrapped, [*text.unfinished(result, is_running), *text.closing(result)])])


def _print_preview(found: "GatePreview") -> None:
    from selfgym.analysis.formats import amount, dollars
    from selfgym.cli.layout import print_blocks, wrapped
    from selfgym.core.text import counted
    from selfgym.report.text.markup import Sheet, as_text

    rows, lines = [], []
    for skill in found.skills:
        checks = [check["by"] for case in skill["cases"] for check in case["checks"]]
        counts = (len(skill["cases"]), checks.count("code"), checks.count("judge"), skill["episodes"])
        price = [amount(skill["tokens"]), dollars(skill["usd"])]
        change = skill["change"] + ("" if skill["evals"] or skill["change"] == "deleted" else ", no evals")
        rows.append([skill["skill"], change, *(f"{count:,}" for count in counts), *price])
        for case in skill["cases"]:
            lines.append(f"{skill['skill']}, case {case['task']}: {case['title']}")
            lines += [wrapped(check["check"], f"  {check['by']:<6} ", " " * 9) for check in case["checks"]]
    cases = sum(len(skill["cases"]) for skill in found.skills)
    header = ["skill", "is", "cases", "checks by code", "by the judge", "episodes", "tokens", "price"]
    price_of_all = "" if found.usd is None else f", for about {dollars(found.usd)}"
    episodes = counted(found.episodes, "episode")
    sentences = [
        f"It would play {counted(cases, 'case')} in about {episodes}{price_of_all}.",
        f"{counted(len(found.unchanged), 'unchanged skill')} would cost nothing." if found.unchanged else "",
        "For a price, name a model whose price is known." if found.usd is None else "",
        "For every check, name one skill's folder, or add --json." if cases > _MOST_CASES_LISTED else "",
    ]
    listed = "\n".join(lines) if cases <= _MOST_CASES_LISTED else ""
    table = as_text(Sheet("Skills", header, rows, name_columns=2)) if rows else ""
    print_blocks([listed, table, *map(wrapped, found.notes), wrapped(" ".join(filter(None, sentences)))])
