"""selfgym snapshot"""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from selfgym.cli import flags, snapshot_eval
from selfgym.cli.command import Group
from selfgym.cli.terminal import say, show_table, warn
from selfgym.core.errors import InputError
from selfgym.core.snapshot import BANK, Snapshot, blobs_of, titled
from selfgym.core.text import counted

_SHORT_ID = 12  # This many characters of an id are shown.

app = Group("snapshot", help="List, show, compare, export and evaluate stored snapshots.")


@app.command("list")
@flags.FOLDER
@click.argument(
    "name",
    metavar="[LEARNER[/SUITE[/RUN]]]",
    default="",
    help="The snapshots to list. By default, all of them.",
)
@flags.CONDITION
def list_snapshots(folder: Path, name: str, condition: str | None) -> None:
    """List the snapshots in a run folder."""
    from selfgym.analysis.formats import short
    from selfgym.store.chains import find_chains, validation_scores
    from selfgym.store.reader import Reader

    rows = []
    snapshot = None
    with Reader(folder, condition) as reader:
        val_scores = validation_scores(reader)
        for chain in find_chains(reader, name):
            for entry in chain:
                # Files that the previous snapshot also has are not read again.
                snapshot = reader.snapshots.load(entry.snapshot, snapshot)
                short_id = snapshot.id[:_SHORT_ID]
                status = f"rejected {entry.rejected[:_SHORT_ID]}" if entry.rejected else entry.status
                score = short(val_scores.get((entry.chain, entry.checkpoint)))
                items = len(snapshot.learned) + sum(
                    blob.data.count(b"\n") for blob in blobs_of(snapshot, BANK).values()
                )
                rows.append((entry.name, short_id, status, items, snapshot.tokens, score))
    show_table(("snapshot", "id", "update", "items", "tokens", "score on val"), rows)


@app.command()
@flags.FOLDER
@snapshot_eval.NAME
@flags.CONDITION
def show(folder: Path, name: str, condition: str | None) -> None:
    """Print a snapshot's text as the agent reads it, and list its tools and weights."""
    from selfgym.core.retrieval import bank_of
    from selfgym.report.snapshot_diff import way_of_playing

    snapshot = _load(folder, condition, name)
    if text := "\n\n".join(filter(None, [snapshot.text, *(item.text for item in bank_of(snapshot))])):
        say(titled(text))
    else:
        warn("This snapshot has no text.")
    if way := way_of_playing(snapshot):
        warn(way)
    # The other files are listed on standard error, so that the text can be redirected to a file.
    for path, data in snapshot.items():
        if path not in snapshot.learned and not path.startswith(("sources/", "state/")):
            warn(f"[{path}: {len(data):,} bytes]")


@app.command()
@flags.FOLDER
@click.argument("old", help=snapshot_eval.NAME_HELP)
@click.argument("new", help="The snapshot to compare it with.")
@flags.CONDITION
def diff(folder: Path, old: str, new: str, condition: str | None) -> None:
    """Show what changed from one snapshot to another."""
    from selfgym.report.snapshot_diff import changes

    found = list(changes(_load(folder, condition, old), _load(folder, condition, new)))
    for change in found:
        heading = f"{change.kind} {change.path}"
        if change.sources:
            heading += f" (from {', '.join(change.sources)})"
        say("\n".join([heading, *change.lines]))
        say()
    if not found:
        say("The agent sees no difference.")


@app.command()
@flags.FOLDER
@snapshot_eval.NAME
@click.argument("target", metavar="FOLDER", type=flags.PATH, help="A new or empty folder.")
@flags.CONDITION
def export(folder: Path, name: str, target: Path, condition: str | None) -> None:
    """Write a snapshot as a plain folder, to ship or to start an experiment from."""
    from selfgym.core.snapshot_folder import write_folder

    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Name a new folder.")
    snapshot = _load(folder, condition, name)
    write_folder(snapshot, target)
    say(f"Wrote {counted(len(snapshot), 'file')} to {target}")
    if snapshot.text:
        arguments = [str(folder), name]
        if condition is not None:
            arguments += ["--condition", condition]
        say(f"For its text as one prompt: selfgym snapshot show {shlex.join(arguments)} > prompt.md")


@app.command("eval")
@flags.FOLDER
@snapshot_eval.NAME
@click.option(
    "--view",
    default="test",
    help="The view to play. A game has test and lenient. Tasks have test, val, ood and replay.",
)
@snapshot_eval.EPISODES
@snapshot_eval.OTHER_GAMES
@snapshot_eval.OTHER_MODEL
@flags.BASE_URL
@flags.SETS
@flags.CONDITION
def evaluate(
    folder: Path,
    name: str,
    view: str,
    episodes: int | None,
    games: Sequence[str],
    model: str | None,
    base_url: str | None,
    sets: Sequence[str],
    condition: str | None,
) -> None:
    """Test a snapshot against the one from before any learning.

    A game is played on new seeds. You can also choose another view, game or model.
    """
    from selfgym.cli.layout import print_blocks
    from selfgym.cli.snapshot_eval_text import evaluation_blocks
    from selfgym.report.text.sentences import SCRIPTED
    from selfgym.store.chains import find_snapshots
    from selfgym.store.reader import Reader

    evaluator = snapshot_eval.evaluator_of(folder, condition, episodes, base_url, sets, games, model)
    with Reader(folder, condition) as reader:
        rounds = list(evaluator.evaluation(reader, find_snapshots(reader, name), view))
    snapshot_eval.play(folder, evaluator, rounds)
    model_config = evaluator.model or evaluator.plan.experiment.model
    if model_config.is_scripted:
        say(f"{SCRIPTED}\n")
    print_blocks(evaluation_blocks(snapshot_eval.findings_in(folder, condition)))


def _load(folder: Path, condition: str | None, name: str) -> Snapshot:
    from selfgym.api import load

    run = load(folder)
    if condition is not None:
        run = run.condition(condition)
    return run.snapshot(name)
