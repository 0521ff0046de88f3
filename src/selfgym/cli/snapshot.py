"""selfgym snapshot"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from selfgym.cli import flags, probing
from selfgym.cli.terminal import say, show_table
from selfgym.core.errors import InputError

if TYPE_CHECKING:
    from selfgym.core.snapshot import Snapshot
    from selfgym.engine.probes import Trial

app = typer.Typer(help="List, show, compare, export and evaluate stored snapshots.", no_args_is_help=True)


@app.command("list")
def list_snapshots(
    folder: flags.Folder,
    name: Annotated[str, typer.Argument(metavar="[LEARNER[/SUITE[/RUN]]]", help="By default all.")] = "",
) -> None:
    """List the snapshots of a run."""
    from selfgym.store.reader import Reader
    from selfgym.store.versions import find_chains

    rows, snapshot = [], None
    with Reader(folder) as reader:
        for version in (version for chain in find_chains(reader, name) for version in chain):
            snapshot = reader.snapshots.load(version.snapshot, snapshot)
            status = f"rejected {version.rejected[:12]}" if version.rejected else version.status
            rows.append((version.name, snapshot.id[:12], status, len(snapshot.learned), snapshot.tokens))
    show_table(("snapshot", "id", "update", "items", "tokens"), rows)


@app.command()
def show(folder: flags.Folder, name: probing.Name) -> None:
    """Print a snapshot's text as the agent reads it, and name its other files."""
    snapshot = _load(folder, name)
    say(snapshot.text or "(no text)")
    for path, blob in snapshot.blobs().items():
        if path not in snapshot.learned and not path.startswith("sources/"):
            say(f"[{path}: {len(blob.data):,} bytes]")


@app.command()
def diff(
    folder: flags.Folder,
    old: Annotated[str, typer.Argument(metavar="OLD", help=probing.NAME_HELP)],
    new: Annotated[str, typer.Argument(metavar="NEW")],
) -> None:
    """Show what changed from one snapshot to another."""
    from selfgym.report.changes import changes

    found = list(changes(_load(folder, old), _load(folder, new)))
    for change in found:
        origin = f" (from {', '.join(change.sources)})" * bool(change.sources)
        say("\n".join([f"{change.kind} {change.path}{origin}", *change.lines, ""]))
    if not found:
        say("The agent sees no difference.")


@app.command()
def export(
    folder: flags.Folder,
    name: probing.Name,
    target: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
) -> None:
    """Write a snapshot as a plain folder, to ship or to start an experiment from."""
    from selfgym.core.snapshot_folder import write_folder

    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is not empty. Name a new folder.")
    write_folder(snapshot := _load(folder, name), target)
    say(f"Wrote {len(snapshot):,} files to {target}")


@app.command("eval")
def evaluate(
    folder: flags.Folder,
    name: probing.Name,
    view: Annotated[str, typer.Option(help="test or lenient; on tasks test, val, ood or replay.")] = "test",
    episodes: probing.Episodes = None,
    games: probing.OtherGames = None,
    model: probing.OtherModel = None,
    base_url: flags.BaseUrl = None,
    sets: flags.Sets = None,
) -> None:
    """Evaluate snapshots on another view, game or model. The run's verdicts stay as they are."""
    from selfgym.store.reader import Reader
    from selfgym.store.versions import find_versions

    probe = probing.probe_of(folder, episodes, base_url, sets, games, model)
    with Reader(folder) as reader:
        trials = list(probe.evaluation(reader, find_versions(reader, name), view))
    probing.play(folder, probe, trials)
    _show_scores(folder, trials)


def _load(folder: Path, name: str) -> "Snapshot":
    from selfgym.api import load

    return load(folder).snapshot(name)


def _show_scores(folder: Path, trials: list["Trial"]) -> None:
    import polars as pl

    from selfgym.analysis.curves import bands
    from selfgym.analysis.formats import with_interval
    from selfgym.api import load

    episodes, rows = load(folder).episodes, []
    for trial in trials:
        round = trial.round
        own = episodes.filter(pl.col("episode").is_in(list(map(round.episode_key, trial.tasks))))
        scores = own["score"].drop_nulls().to_list()
        low, high = bands(own.lazy(), ["suite"]).select("low", "high").row(0) if scores else (None, None)
        score = with_interval(sum(scores) / len(scores) if scores else None, low, high, signed=False)
        name = f"{round.lineage.learner}/{round.lineage.chain}/{round.lineage.run}@{round.checkpoint}"
        rows.append((name, round.suite, round.view, score, len(scores), len(trial.tasks) - len(scores)))
    show_table(("snapshot", "suite", "view", "score [95%]", "episodes", "missing"), rows)
