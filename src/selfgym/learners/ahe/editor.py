"""The editor: a tool loop over a copy of the harness, which ends with a manifest."""

from collections.abc import Sequence

from msgspec import Struct

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Lab
from selfgym.core.model import Message, ReplyShape
from selfgym.core.text import count_tokens, first_tokens
from selfgym.learners import asking
from selfgym.learners.ahe.ledger import Change
from selfgym.learners.ahe.workbench import CODE_PATH, TEXT_PATH, Call, Refusal, Workbench
from selfgym.learners.shapes import one_of, shape, some, table, text

_MOST_CALLS = 30


class Move(Struct):
    calls: list[Call] | None = None
    manifest: list[Change] | None = None

    def __post_init__(self) -> None:
        if self.calls is None and self.manifest is None:
            raise ValueError('It has neither "calls" nor "manifest"')


async def edit(
    bench: Workbench, opening: Sequence[Message], tasks: Sequence[str], turns: int, lab: Lab
) -> list[Change]:
    """Raises UnusableReply unless the editor finishes with a manifest of all that it changed."""
    room = lab.prompt_room - sum(count_tokens(message.content) for message in opening)
    talk: list[Message] = []
    for left in reversed(range(turns)):
        reply = await lab.ask([*opening, *talk], shape=_shape(tasks), purpose="edit")
        if not reply:
            raise UnusableReply("The editor's reply was empty.")
        manifest, results = await _carry_out(reply, bench)
        if manifest is not None:
            return manifest
        status = f"Replies left: {left}." + " Send the manifest now." * (left == 1)
        told, share = "\n\n".join(results), room // 2 - 30
        talk.append(Message("assistant", first_tokens(reply, share)))
        talk.append(Message("user", f"{first_tokens(told, share)}\n\n{status}"))
        while talk and sum(count_tokens(message.content) for message in talk) > room:
            del talk[:2]
    raise UnusableReply(f"The editor left no manifest in {turns} replies.")


async def _carry_out(reply: str, bench: Workbench) -> tuple[list[Change] | None, list[str]]:
    """The manifest, if the work is finished, and what the editor is told otherwise."""
    try:
        move = asking.read_json(reply, Move)
    except UnusableReply as error:
        return None, [str(error)]
    calls, results = move.calls or [], []
    is_sound = len(calls) <= _MOST_CALLS
    for call in calls[:_MOST_CALLS]:
        try:
            result = await bench.call(call)
        except Refusal as refusal:
            result, is_sound = f"Refused. {refusal}", False
        results.append(f"{call.tool} {call.path}:\n{result}")
    results += [f"Only the first {_MOST_CALLS} calls were made."] * (len(calls) > _MOST_CALLS)
    changed = bench.changed
    if move.manifest is None or not is_sound or any(call.tool in ("read", "run") for call in calls):
        return None, results or ["Make calls, or finish with a manifest."]
    if move.manifest and not changed:
        return None, [*results, "No file has changed. Send one JSON object a reply, or an empty manifest."]
    if unexplained := set(changed).difference(*(change.files for change in move.manifest)):
        return None, [*results, f"The manifest leaves out: {', '.join(sorted(unexplained))}."]
    for change in move.manifest:
        change.files = [path for path in change.files if path in changed]
    return [change for change in move.manifest if change.files], results


def _shape(tasks: Sequence[str]) -> ReplyShape:
    path = {"type": "string", "pattern": f"^(?:{TEXT_PATH}|{CODE_PATH})$"}
    calls = [
        table(tool=one_of("write", "run"), path=path, content=text(1_200)),
        table(tool=one_of("read", "delete", "revert"), path=path),
    ]
    named = some(one_of(*tasks), 4)
    change = table(files=some(path, 3, fewest=1), failure=text(160), fixes=named, risks=named)
    return shape(calls=some({"anyOf": calls}, 3), manifest=some(change, 3))
