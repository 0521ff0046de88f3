"""What all commands have in common."""

from collections import Counter

import click

from selfgym.cli.terminal import warn


class Command(click.Command):
    def get_short_help_str(self, limit: int = 45) -> str:
        """The docstring's first paragraph. By default, a list of commands would cut it off after one line."""
        return (self.help or "").partition("\n\n")[0]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--model a --model b` looks as if it ran both, so it gets a warning. The last value wins."""
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and isinstance(parameter, click.Option) and not parameter.multiple:
                # The values are not shown, since an address may hold a key.
                flag = "/".join([parameter.opts[0], *parameter.secondary_opts])
                warn(f"Warning: {flag} was given {times} times. Only the last one counts.")
        return super().parse_args(ctx, args)


class Group(click.Group, Command):
    """A command that has commands of its own."""

    command_class = Command
