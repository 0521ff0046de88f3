"""AHE's editor: a model that works on a copy of the harness with tools, and ends with a manifest."""

from collections.abc import Sequence

from msgspec import Struct

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Lab
from selfgym.core.messages import Message
from selfgym.core.shapes import ReplyShape
from selfgym.core.text import count_tokens, first_tokens
from selfgym.learners.ahe.manifest import Change
from selfgym.learners.ahe.workbench import CODE_PATH, TEXT_PATH, EditorCall, Refusal, Workbench
from selfgym.learners.replies import read_json
from selfgym.learners.shapes import json_reply, list_of, object_with, one_of, string

_MAX_CALLS_PER_REPLY = 30
_STATUS_TOKENS = 30  # This leaves room for the line that says how many replies are left.


class EditorReply(Struct):
    calls: list[EditorCall] | None = None
    manifest: list[Change] | None = None

    def __post_init__(self) -> None:
        if self.calls is None and self.manifest is None:
            raise ValueError('It has neither "calls" nor "manifest"')


async def run_editor(
    workbench: Workbench, opening: Sequence[Message], tasks: Sequence[str], turns: int, lab: Lab
) -> list[Change]:
    """Let the editor work for up to `turns` replies, and return its changes.

    Raise UnusableReply unless it ends with a manifest that covers every file that it changed.
    """
    room = lab.prompt_room - _tokens(opening)
    message_limit = room // 2 - _STATUS_TOKENS
    history: list[Message] = []
    for replies_left in reversed(range(turns)):
        reply = await lab.ask([*opening, *history], shape=_reply_shape(tasks), purpose="edit")
        if not reply:
            raise UnusableReply("The editor's reply was empty.")
        changes, results = await _carry_out(reply, workbench)
        if changes is not None:
            return changes
        status = f"Replies left: {replies_left}."
        if replies_left == 1:
            status += " Send the manifest now."
        shown_results = first_tokens("\n\n".join(results), message_limit)
        history.append(Message("assistant", first_tokens(reply, message_limit)))
        history.append(Message("user", f"{shown_results}\n\n{status}"))
        while history and _tokens(history) > room:
            del history[:2]
    raise UnusableReply(f"The editor left no manifest in {turns} replies.")


def _tokens(messages: Sequence[Message]) -> int:
    return sum(count_tokens(message.content) for message in messages)


async def _carry_out(reply: str, workbench: Workbench) -> tuple[list[Change] | None, list[str]]:
    """Make the reply's calls. Return the changes if the editor is done, and the results to show it if not."""
    try:
        parsed = read_json(reply, EditorReply)
    except UnusableReply as error:
        return None, [str(error)]
    calls = parsed.calls or []
    results, all_succeeded = await _make_calls(calls, workbench)
    # A manifest does not count if the editor wrote it before it saw a refusal or an output that it asked for.
    awaits_output = any(call.tool in ("read", "run") for call in calls)
    if parsed.manifest is None or not all_succeeded or awaits_output:
        return None, results or ["Make calls, or finish with a manifest."]
    changed = workbench.changed_paths
    if parsed.manifest and not changed:
        return None, [*results, "No file has changed. Send one JSON object a reply, or an empty manifest."]
    explained = {path for change in parsed.manifest for path in change.files}
    if unexplained := sorted(set(changed) - explained):
        return None, [*results, f"The manifest leaves out: {', '.join(unexplained)}."]
    for change in parsed.manifest:
        change.files = [path for path in change.files if path in changed]
    return [change for change in parsed.manifest if change.files], results


async def _make_calls(calls: Sequence[EditorCall], workbench: Workbench) -> tuple[list[str], bool]:
    """The result of each call, and whether all of them succeeded."""
    results = []
    all_succeeded = True
    for call in calls[:_MAX_CALLS_PER_REPLY]:
        try:
            result = await workbench.call(call)
        except Refusal as refusal:
            result = f"Refused. {refusal}"
            all_succeeded = False
        results.append(f"{call.tool} {call.path}:\n{result}")
    if len(calls) > _MAX_CALLS_PER_REPLY:
        results.append(f"Only the first {_MAX_CALLS_PER_REPLY} calls were made.")
        all_succeeded = False
    return results, all_succeeded


def _reply_shape(tasks: Sequence[str]) -> ReplyShape:
    path = {"type": "string", "pattern": f"^(?:{TEXT_PATH}|{CODE_PATH})$"}
    calls = [
        object_with(tool=one_of("write", "run"), path=path, content=string(1_200)),
        object_with(tool=one_of("read", "delete", "revert"), path=path),
    ]
    files = list_of(path, max_items=3, min_items=1)
    task_names = list_of(one_of(*tasks), max_items=4)
    change = object_with(files=files, failure=string(160), fixes=task_names, risks=task_names)
    return json_reply(calls=list_of({"anyOf": calls}, max_items=3), manifest=list_of(change, max_items=3))
