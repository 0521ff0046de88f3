"""selfgym report"""

from collections.abc import Sequence
from pathlib import Path

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say
from selfgym.core.errors import InputError


@click.command(cls=Command)
@click.argument("path", metavar="DIR", type=flags.PATH, help="A run folder, or anything that stats reads.")
@flags.MORE_PATHS
@click.option(
    "--output", "-o", metavar="FILE", type=flags.PATH, help="For one run folder, by default DIR/report.html."
)
@click.option(
    "--figures", metavar="FOLDER", type=flags.PATH, help="Also write the charts as SVG, PNG and PDF."
)
@flags.SHOWN_CONDITIONS
def report(
    path: Path, more: Sequence[Path], output: Path | None, figures: Path | None, shown: Sequence[str]
) -> None:
    """Write one HTML file that works offline."""
    from selfgym.analysis.load.sources import distinct_paths
    from selfgym.report.page import write_report

    paths = distinct_paths([path, *more])
    output = output or _default_output(paths)
    charts = write_report(paths, output, shown)
    say(f"Wrote {output}")
    if figures is not None:
        from selfgym.analysis.findings import findings_of
        from selfgym.analysis.load.sources import read_all
        from selfgym.report.charts import all_charts
        from selfgym.report.charts.files import write_charts

        # The pages of a gate and of a search have no charts.
        charts = charts or all_charts(findings_of(read_all(paths), shown))
        for stem in write_charts(charts, figures):
            say(f"Wrote {stem}.svg, .png and .pdf")


def _default_output(paths: list[Path]) -> Path:
    from selfgym.analysis.load.sources import read_all
    from selfgym.store.database import is_run_folder
    from selfgym.store.schema import REPORT

    if len(paths) > 1:
        raise InputError("A report on several folders belongs to none of them. Name its file with --output.")
    [path] = paths
    if not is_run_folder(path):
        read_all(paths, steps=False)  # If the path is mistyped or unreadable, that is the error to show.
        raise InputError(f"{path} is not a run folder of selfgym. Name a new file with --output.")
    return path / REPORT
