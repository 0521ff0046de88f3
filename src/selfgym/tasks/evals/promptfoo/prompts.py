"""From a configuration's prompts, and a test's variables, to the messages that are sent."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from selfgym.core.documents import parse_yaml
from selfgym.core.messages import Message
from selfgym.core.text import well_formed
from selfgym.graders.checks.scripts import ScriptError
from selfgym.tasks.evals.environment import Conversation
from selfgym.tasks.evals.fixtures import as_list
from selfgym.tasks.evals.promptfoo.files import FILE, ConfigFiles
from selfgym.tasks.evals.promptfoo.templates import dump, rendered, with_known
from selfgym.tasks.questions.cells import BadCell

_PATH = re.compile(r"[^\s{}]+\.(?:txt|md|j2|json|jsonl|ya?ml|[cm]?js|py)(?::\w+)?")
_OF_A_SERVICE = re.compile(r"(?:exec:|(?:langfuse|portkey|helicone)://)")
_SEPARATOR = re.compile(r"^---[ \t]*$", re.MULTILINE)
_ANSWER = "(the model's answer)"
Variables = Mapping[str, Any]


class PromptTemplate(NamedTuple):
    label: str
    text: str  # For a function, this names it.
    is_function: bool = False


def read_prompts(written: Any, files: ConfigFiles) -> list[PromptTemplate]:
    prompts = []
    entries = (
        [{"id": key, "label": label} for key, label in written.items()]
        if isinstance(written, dict)
        else written
    )
    for entry in as_list(entries) or ["{{prompt}}"]:
        text = entry.get("raw") or entry.get("id") if isinstance(entry, Mapping) else entry
        if not isinstance(text, str) or _OF_A_SERVICE.match(text):
            raise BadCell(f"the prompt {text!r:.80} cannot be read. Give text, or {FILE} and a path")
        if text.startswith(FILE) or _PATH.fullmatch(text):
            prompts += [
                each for name in files.matching(text) for each in _in_file(name.removeprefix(FILE), files)
            ]
        else:
            prompts.append(PromptTemplate(f"prompt {len(prompts) + 1}", text))
    return prompts


def _in_file(name: str, files: ConfigFiles) -> list[PromptTemplate]:
    if script := files.script(name):
        if script.language == "python" and not script.function:
            raise BadCell(f'the prompt "{name:.80}" names no function. Write it as {name:.80}:FUNCTION')
        return [PromptTemplate(name, name, is_function=True)]
    if name.endswith((".yaml", ".yml")):
        return [PromptTemplate(name, dump(files.data(name)))]
    texts = [files.text(name)]
    if name.endswith((".txt", ".jsonl")):
        texts = _SEPARATOR.split(texts[0]) if name.endswith(".txt") else texts[0].split("\n")
        texts = [text.strip() for text in texts if text.strip()]
    return [
        PromptTemplate(f"{name} {number}" if number > 1 else name, text)
        for number, text in enumerate(texts, 1)
    ]


def loaded_variables(written: Variables, files: ConfigFiles) -> dict[str, Any]:
    variables = {}
    for name, value in written.items():
        if isinstance(value, str) and value.startswith(FILE):
            if files.script(value):
                raise BadCell(f'the variable "{name:.40}" comes from a function. Put its value in a file')
            value = (
                dump(files.data(value)) if value.endswith((".yaml", ".yml")) else files.text(value).strip()
            )
        variables[name] = value.removesuffix("\n") if isinstance(value, str) else value
    return {
        name: with_known(value, variables) if isinstance(value, str) else value
        for name, value in variables.items()
    }


def conversation_of(prompt: PromptTemplate, turns: Sequence[Variables], files: ConfigFiles) -> Conversation:
    """There are several turns where the prompt repeats `_conversation`."""
    history: list[dict[str, Any]] = []
    opening: tuple[Message, ...] = ()
    later = []
    for written in turns:
        variables = loaded_variables(written, files)
        messages = _messages(_text_of(prompt, variables | {"_conversation": history}, files))
        if not history:
            opening = messages
        elif len(messages) < 2 or messages[-2].content != _ANSWER or messages[0] != opening[0]:
            raise BadCell(
                "its prompt must repeat `_conversation` as a list of messages, and then add the user's"
            )
        else:
            later.append(messages[-1].content)
        sent = [{"role": each.role, "content": each.content} for each in messages]
        history.append({"prompt": sent, "input": messages[-1].content, "output": _ANSWER})
    return Conversation(opening, tuple(later))


def _text_of(prompt: PromptTemplate, variables: Variables, files: ConfigFiles) -> str:
    text = prompt.text
    if script := prompt.is_function and files.script(text):
        try:
            result = script.call_now(files.for_scripts, [{"vars": variables, "provider": {}}])
        except ScriptError as error:
            raise BadCell(f"the prompt {text} failed: {error}") from None
        result = result["prompt"] if isinstance(result, dict) and "prompt" in result else result
        text = result if isinstance(result, str) else dump(result)
    try:
        return dump(_rendered_within(json.loads(text), variables), indent=2)
    except (ValueError, RecursionError):
        return rendered(text, variables)


def _rendered_within(value: Any, variables: Variables) -> Any:
    if isinstance(value, dict):
        return {key: _rendered_within(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [_rendered_within(each, variables) for each in value]
    return rendered(value, variables) if isinstance(value, str) else value


def _messages(text: str) -> tuple[Message, ...]:
    try:
        chat = parse_yaml(text, "the prompt") if text.lstrip().startswith("- role:") else json.loads(text)
    except (ValueError, RecursionError):
        chat = None
    if not (
        isinstance(chat, list) and chat and all(isinstance(each, dict) and "role" in each for each in chat)
    ):
        chat = [{"role": "user", "content": text}]
    if any(
        each["role"] not in ("system", "user", "assistant") or not isinstance(each.get("content"), str)
        for each in chat
    ):
        raise BadCell("its prompt has a message that is not text from system, user or assistant. Remove it")
    messages = tuple(
        Message(each["role"], well_formed(each["content"])) for each in chat if each["content"].strip()
    )
    if not messages or messages[-1].role != "user":
        raise BadCell("its prompt does not end with text from the user. Check its vars")
    return messages
