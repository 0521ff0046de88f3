"""Messages to tokens and back, through the model's own chat template."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from selfgym.core.errors import InputError
from selfgym.core.messages import Message, Tool
from selfgym.core.text import well_formed
from selfgym.core.text_calls import as_text
from selfgym.models.local.tool_calls import ToolCalls, Turn, native_turns

Tokens = tuple[int, ...]
_PROBE_TEXT = "selfgym-probe"


class Chat:
    """`variables` are given to the chat template, as `enable_thinking` is."""

    def __init__(self, name: str, network: Any, tokenizer: Any, variables: Mapping[str, Any]) -> None:
        self.tokenizer = tokenizer
        self._variables = variables
        self._has_system_role = self._template_keeps_system_messages()
        try:
            closing = self._closing_token()
        except Exception as error:
            raise InputError(f"{name}: its chat template failed with {error!r:.300}.") from None
        configured = network.generation_config.eos_token_id
        if not isinstance(configured, list):
            configured = [configured]
        # Any of these ends a reply. The first is the one that training examples end with.
        candidates = dict.fromkeys([closing, tokenizer.eos_token_id, *configured])
        self.end_tokens = [token for token in candidates if token is not None]
        if not self.end_tokens:
            raise InputError(f"{name} has no token that ends a reply. Choose a chat model.")

    def encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(well_formed(text), add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(
            self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )

    @cached_property
    def tool_calls(self) -> ToolCalls:
        def render(turns: list[Turn], variables: Mapping[str, Any]) -> str:
            return self._render(turns, {**self._variables, **variables})

        return ToolCalls(self.tokenizer, render, self.end_tokens)

    def prompt(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, shaped: bool
    ) -> tuple[Tokens, bool]:
        """The prompt's tokens, and whether the reply will start with a thought.

        `shaped` says that the reply's format is enforced. Thinking is then off unless the user turned it on.
        """
        turns, variables = self._input(messages, tools, shaped)
        text = self._render(turns, variables)
        thinks = bool(variables.get("enable_thinking")) or text.rstrip().endswith("<think>")
        return self.encode(text), thinks and self._has_think_tags()

    def example(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, finished: bool, shaped: bool
    ) -> tuple[Tokens, Tokens]:
        """The prompt and the reply of a training example. The prompt is the one that the model plays with.

        If the model thinks and the reply has no thought, the prompt is followed by an empty one. That bears
        no loss, so the model learns the answer without learning to skip its thinking.
        """
        turns, variables = self._input(messages[:-1], tools, shaped)
        played = self._render(turns, variables)
        without_thinking = self._render(turns, {**variables, "enable_thinking": False})
        last = messages[-1]
        text = self.tool_calls.written(last) if last.tool_calls else last.content
        if "</think>" in text:
            prompt = played
            if played.rstrip().endswith("<think>"):
                text = text.removeprefix("<think>").lstrip("\n")
        elif played.rstrip().endswith("<think>"):
            prompt = f"{played}\n</think>\n\n"
        elif played != without_thinking and self._has_think_tags():
            prompt = f"{played}<think>\n\n</think>\n\n"
        else:
            prompt = without_thinking
        reply = self.encode(text)
        if finished:
            reply += (self.end_tokens[0],)
        return self.encode(prompt), reply

    def has_thinking_switch(self) -> bool:
        turns = [{"role": "user", "content": "Hello"}]
        thinking = self._render(turns, {**self._variables, "enable_thinking": True})
        return thinking != self._render(turns, {**self._variables, "enable_thinking": False})

    def _has_think_tags(self) -> bool:
        return "</think>" in self.tokenizer.get_added_vocab()

    def _variables_for(self, shaped: bool) -> Mapping[str, Any]:
        if shaped:
            return {"enable_thinking": False, **self._variables}
        return self._variables

    def _input(
        self, messages: Sequence[Message], tools: Sequence[Tool], shaped: bool
    ) -> tuple[list[Turn], Mapping[str, Any]]:
        """The template's turns and variables."""
        variables = self._variables_for(shaped)
        if not tools:
            return self._turns([*map(as_text, messages)]), variables
        messages, offering = self.tool_calls.offered(messages, tools)
        turns, variables = self._turns(messages), {**variables, **offering}
        if any(len(message.tool_calls) > 1 for message in messages):
            try:
                self._render(turns, variables)
            except Exception:  # Some templates refuse a reply with several calls.
                return self._turns([*map(as_text, messages)]), variables
        return turns, variables

    def _turns(self, messages: Sequence[Message]) -> list[Turn]:
        """Joins consecutive messages of one role, since many templates insist that roles alternate."""
        turns: list[Turn] = []
        for message in messages:
            if message.role == "tool" or message.tool_calls:
                turns += native_turns(message)
                continue
            role = "system" if message.role == "developer" else message.role
            if role == "system" and (turns or not self._has_system_role):
                role = "user"  # Templates take a system message only at the start, and some not even there.
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += f"\n\n{message.content}"
            else:
                turns.append({"role": role, "content": message.content})
        return turns

    def _render(self, turns: list[Turn], variables: Mapping[str, Any]) -> str:
        awaits_reply = turns[-1]["role"] != "assistant"
        text = self.tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=awaits_reply, **variables
        )
        return str(text)

    def _template_keeps_system_messages(self) -> bool:
        turns = [{"role": "system", "content": _PROBE_TEXT}, {"role": "user", "content": "Hello"}]
        try:
            return _PROBE_TEXT in self._render(turns, self._variables)
        except Exception:
            return False

    def _closing_token(self) -> int | None:
        """The special token that the template puts after a reply, if there is one."""
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _PROBE_TEXT}]
        after = self.encode(self._render(turns, self._variables).rpartition(_PROBE_TEXT)[2].strip())
        return after[0] if after and after[0] in self.tokenizer.added_tokens_decoder else None
