"""How `ab`, `gate` and `improve` tell a script what they found."""

from typing import NoReturn

from click.exceptions import Exit

_FAILED = 3
_UNDECIDED = 4


def exit_with_verdict(passed: bool, is_undecided: bool) -> NoReturn:
    raise Exit(0 if passed else _UNDECIDED if is_undecided else _FAILED)
