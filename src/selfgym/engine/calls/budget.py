"""What a run has spent over all its starts and conditions, and whether its budget allows another call.

A call whose usage is unknown was still paid for, so the budget counts it at an estimate. Estimates never
appear in results: there, unknown stays unknown.
"""

from dataclasses import dataclass

from selfgym.core.messages import Reply, Usage
from selfgym.core.text import printable
from selfgym.experiment.settings import Budget
from selfgym.models.prices import Pricing
from selfgym.store.records import EMBEDDINGS
from selfgym.store.spending import ModelUsage

# This is used until a model has reported some usage. It is on the high side for English and for code.
_TOKENS_A_CHARACTER = 1 / 3
# Estimates are raised by this factor, since stopping a little early is better than overspending.
_MARGIN = 1.1
# A stream may break just before its usage, so a few replies without it prove nothing.
_MOST_WITHOUT_USAGE = 4


@dataclass
class Account:
    """One model of one condition."""

    usage: ModelUsage
    pricing: Pricing | None = None
    name: str = ""

    def estimate_unknown(self) -> tuple[float, float]:
        """The tokens and dollars of the calls whose usage is unknown, judged by the model's other calls."""
        usage = self.usage
        if not usage.unknown_calls:
            return 0.0, 0.0
        tokens_a_character = _TOKENS_A_CHARACTER
        if usage.measured_characters:
            tokens_a_character = usage.measured_tokens / usage.measured_characters
        known_calls = max(1, usage.known_calls)
        read = usage.unknown_prompt_characters * tokens_a_character
        read += usage.unmeasured_calls * usage.input_tokens / known_calls
        # A reply's text may be only a part of what was billed, since reasoning can be hidden.
        written = max(
            usage.unknown_reply_characters * min(tokens_a_character, _TOKENS_A_CHARACTER),
            usage.unknown_calls * usage.output_tokens / known_calls,
        )
        return _MARGIN * (read + written), _MARGIN * self._dollars(read, written)

    def _dollars(self, read: float, written: float) -> float:
        usage, calls = self.usage, self.usage.unknown_calls
        average = Usage(input_tokens=round(read / calls), output_tokens=round(written / calls))
        each = self.pricing.estimate(average) if self.pricing else None
        if each is not None:
            return each * calls
        # The model has no price at hand, but its other calls show one.
        return (read + written) * usage.usd / max(1, usage.input_tokens + usage.output_tokens)


class BudgetTracker:
    def __init__(self, limits: Budget) -> None:
        self.limits = limits
        # These two sum only what was reported.
        self.tokens = 0
        self.usd = 0.0
        self.knows_usd = True  # Whether every call that reported its usage has a cost.
        self._accounts: dict[tuple[int, str], Account] = {}
        self._replies_without_usage = 0
        self._silent_model = ""
        self.spent: dict[str, float] = {}  # What had been used when a limit was found spent, by its key.
        self._unpriced = ""  # Why the dollars that were spent are not known.

    @property
    def limits_spending(self) -> bool:
        return bool(self.limits.tokens or self.limits.usd)

    def open_account(self, condition_id: int, model: str, account: Account) -> None:
        self._accounts[condition_id, model] = account
        self.tokens += account.usage.input_tokens + account.usage.output_tokens
        self.usd += account.usage.usd

    def charge(
        self, condition_id: int, model: str, prompt_characters: int | None, reply: Reply, usd: float | None
    ) -> None:
        account = self._accounts[condition_id, model]
        read, written = reply.usage.input_tokens, reply.usage.output_tokens
        if read is not None and written is not None:
            account.usage.add_known(prompt_characters, read, written, usd)
            self.tokens += read + written
            self.usd += usd or 0.0
            if usd is None:
                self.note_unpriced(model, account, reply)
            return
        account.usage.add_unknown(prompt_characters, reply.message.characters)
        # An embedding has no hidden output, so the estimate from its text is good enough.
        is_needed = model != EMBEDDINGS and (self.limits.tokens or (self.limits.usd and usd is None))
        if is_needed and not self._has_reported_usage(account.name):
            self._replies_without_usage += 1
            if self._replies_without_usage >= _MOST_WITHOUT_USAGE:
                self._silent_model = account.name

    def note_unpriced(self, model: str, account: Account, reply: Reply) -> None:
        """Notes a call, of this start or an earlier one, whose tokens are known and whose cost is not."""
        self.knows_usd = False
        if not self.limits.usd or account.pricing is None:
            return
        price = "input = …, output = …"
        if tools := account.pricing.tools_without_fee(reply):
            self._unpriced = (
                f"{printable(reply.model)} has used {' and '.join(tools)} at its provider, and the fee "
                f"is not known, so budget.usd cannot be kept. Add price = {{ {price}, tools = {{ "
                f"{', '.join(f'{tool} = …' for tool in tools)} }} }}, in US dollars per million tokens and "
                "for each use."
            )
            return
        table = f"an [{EMBEDDINGS}] table with its name and " if model == EMBEDDINGS else ""
        self._unpriced = (
            f"{printable(reply.model)} has answered, and its price is not known, so budget.usd cannot be "
            f"kept. Add {table}price = {{ {price} }}, in US dollars per million tokens."
        )

    def charge_lost(
        self, condition_id: int, model: str, prompt_characters: int, reply_characters: int
    ) -> None:
        """Counts an attempt that was probably billed, though it gave neither a reply nor its usage."""
        self._accounts[condition_id, model].usage.add_unknown(prompt_characters, reply_characters)

    def reason_to_stop(self) -> str:
        """Says why no more calls may be made. It is empty while they may."""
        if not self.limits_spending:
            return ""
        if self._unpriced:
            return self._unpriced
        if self._silent_model:
            return (
                f"{self._silent_model} does not report the tokens that it uses, so the budget cannot be "
                "kept. Try stream = false for the model, or use budget.minutes in place of tokens and usd."
            )
        estimates = [account.estimate_unknown() for account in self._accounts.values()]
        tokens = self.tokens + round(sum(tokens for tokens, _ in estimates))
        usd = self.usd + sum(usd for _, usd in estimates)
        used = "used" if tokens == self.tokens else "used, with an estimate for calls that reported no usage"
        amounts = {"tokens": (tokens, self.limits.tokens), "usd": (usd, self.limits.usd)}
        if spent := {key: amount for key, (amount, limit) in amounts.items() if limit and amount >= limit}:
            self.spent = spent
        if "tokens" in spent:
            return (
                f"The budget of {self.limits.tokens:,} tokens is spent ({tokens:,} {used}). "
                "Raise budget.tokens."
            )
        if "usd" in spent:
            return f"The budget of ${self.limits.usd:g} is spent (${usd:.4g} {used}). Raise budget.usd."
        return ""

    def _has_reported_usage(self, name: str) -> bool:
        return any(account.usage.known_calls for account in self._accounts.values() if account.name == name)
