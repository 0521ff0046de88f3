"""selfgym import"""

from pathlib import Path

import click

from selfgym.cli import flags
from selfgym.cli.command import Group
from selfgym.cli.terminal import say
from selfgym.core.errors import InputError

app = Group("import", help="Turn another tool's config into an experiment file.")


@app.command()
@click.argument("config", type=flags.PATH, help="A SEAGym config, in JSON.")
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    type=flags.PATH,
    help="The file to write. By default it has CONFIG's name with .toml, in the current folder.",
)
@click.option("--force", is_flag=True, help="Replace existing files.")
def seagym(config: Path, output: Path | None, force: bool) -> None:
    """Convert a SEAGym config to an experiment file.

    It also lists the settings that could not be carried over.
    """
    import shlex

    import tomli_w

    from selfgym.core.text import well_formed
    from selfgym.experiment.load import parse_experiment
    from selfgym.tasks.seagym.config import convert

    output = output or Path(f"{config.stem}.toml")
    if output.is_dir() or output.resolve() == config.resolve():
        raise InputError(f"{output} cannot be the experiment file. Name a new file with --output.")
    converted = convert(config, output)
    # An experiment that is not valid is refused before any file is written.
    parse_experiment(converted.experiment, output.parent, f"{config}, as an experiment")
    losses = ["Not carried over:", *(f"- {line}" for line in converted.lost)]
    comment = "".join(f"# {line}\n" for line in ["Imported from a SEAGym config.", *losses])
    files = converted.files | {output: well_formed(f"{comment}\n{tomli_w.dumps(converted.experiment)}")}
    for path in files:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Name another file with --output, or replace it with --force.")
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
        say(f"Wrote {path}")
    say()
    say("\n".join(losses))
    say(f"\nCheck it with: selfgym plan {shlex.quote(str(output))}")
