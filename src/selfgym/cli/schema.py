"""selfgym schema"""

import click

from selfgym.cli.command import Command


@click.command(cls=Command)
def schema() -> None:
    """Print the JSON schema of experiment files, for editors."""
    import json

    from selfgym.experiment.settings import file_schema

    print(json.dumps(file_schema(), indent=2))
