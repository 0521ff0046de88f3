"""Every model call goes through here. It is answered from the store, or stored before it is handed on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from selfgym.core.errors import Fault, SelfgymError
from selfgym.core.messages import Reply, Request
from selfgym.core.model import Ask, Model
from selfgym.core.snapshot import Snapshot
from selfgym.engine.calls.models import Models
from selfgym.engine.calls.progress import Progress
from selfgym.engine.calls.rejections import resend_or_give_up
from selfgym.store.prompts import HashedPrompt, hash_prompt
from selfgym.store.reader import Owner
from selfgym.store.records import EMBEDDINGS
from selfgym.store.writer import Store, unused_call_name


class Recorder:
    """The model calls of one episode or update.

    In each method, `model` is the key of the model that answers, `role` is what the call is billed under,
    and `name` tells the call apart from the others of its episode or update.
    """

    def __init__(
        self,
        store: Store,
        models: Models,
        progress: Progress,
        owner: Owner,
        number: int,
        *,
        is_new: bool = False,
    ) -> None:
        self.store = store
        self._models = models
        self._progress = progress
        self._owner = owner
        self.number = number
        self._replies = {} if is_new else store.replies(owner, number)
        self._prompt_hashes = {} if is_new else store.prompt_hashes(owner, number)
        self._latest_prompt: HashedPrompt | None = None
        self._failed_starts = 0
        self.asked_again = False  # Whether a stored reply was set aside because its request had changed.
        self.left: Snapshot | None = None  # What an outside agent has left in its home, if that is kept.

    async def call(
        self, model: str, role: str, name: str, request: Request, complete: Ask | None = None
    ) -> Reply:
        """`complete` stands in for the model's own method, where the model runs on another machine."""
        stored = self.stored_reply(name, request)
        if stored is not None:
            return stored
        if name in self._replies:
            self.store.set_call_aside(self._owner, self.number, name)
            del self._replies[name]
            self.asked_again = True

        try:
            return await self.send(model, role, name, complete or self.model(model).complete, request)
        except Fault as error:
            if error.party != "provider":
                raise
            return await self.after_failure(model, role, name, request, error, complete)

    async def after_failure(
        self, model: str, role: str, name: str, request: Request, error: Fault, complete: Ask | None = None
    ) -> Reply:
        """Counts this start as one in which the provider has failed, and then does as `resend_or_give_up`."""
        send = partial(self.send, model, role, name, complete or self.model(model).complete)
        send_test = partial(self.send_test, model, role)
        return await resend_or_give_up(error, request, self.count_failed_start(), send, send_test)

    def count_failed_start(self) -> int:
        """Counts this start as a failed one, once, and returns how many have failed."""
        if not self._failed_starts:
            self._failed_starts = self.store.add_failed_start(self._owner, self.number)
        return self._failed_starts

    async def send_test(self, model: str, role: str, test: Request) -> Reply:
        return await self.send(model, role, unused_call_name("test"), self.model(model).complete, test)

    def model(self, key: str) -> Model:
        return self._models.roles[key].model

    def is_borrowed(self, key: str) -> bool:
        return self._models.roles[key].is_borrowed

    def raise_if_stopped(self) -> None:
        self._progress.raise_if_stopped()

    def set_all_aside(self) -> None:
        """Frees the numbers of an outside agent's earlier calls, whose replies cannot be used again."""
        for name in [name for name in self._replies if name.removeprefix(f"{EMBEDDINGS}.").isdecimal()]:
            self.store.set_call_aside(self._owner, self.number, name)
            del self._replies[name]
            self._prompt_hashes.pop(name, None)

    def stored_reply(self, name: str, request: Request) -> Reply | None:
        """The stored reply of this name, if it is known to have answered this very request."""
        if name in self._prompt_hashes and self._prompt_hashes[name] == self._hash(request).hash:
            return self._replies[name]
        return None

    @contextmanager
    def call_in_flight(self) -> Iterator[None]:
        """A run that stops waits until this block ends. Raises RunStopped if it is stopping already."""
        self._progress.begin_call()
        try:
            yield
        finally:
            self._progress.end_call()

    def keep(self, model: str, role: str, name: str, reply: Reply) -> None:
        """Stores and charges a reply to an agent's direct call, whose prompt is not known."""
        self._charge(model, role, name, reply, None)()

    async def send(
        self, model: str, role: str, name: str, complete: Ask, request: Request, *, is_relayed: bool = False
    ) -> Reply:
        """A reply that `is_relayed` is on its way to the agent already, so it waits for no others."""
        prompt = self._hash(request)
        request = replace(request, on_uncounted=partial(self._note_uncounted, model, prompt.characters))
        with self.call_in_flight():
            # Under a budget a call is stored as lost until it ends, so that it still counts after a kill.
            reservation = None
            if self._progress.budget.limits_spending:
                reservation = self.store.add_lost_call(model, prompt.characters)
            try:
                reply = await complete(request)
            except SelfgymError as error:
                if error.spent is not None:
                    self._charge(model, role, unused_call_name(name), error.spent, prompt, reservation)()
                elif reservation is not None:
                    self.store.remove_lost_call(reservation)
                raise
            write = self._charge(model, role, name, reply, prompt, reservation)
            if is_relayed:
                write()
                return reply
            committed = self.store.group_commit.write(write)
        await committed
        return reply

    def _charge(
        self,
        model: str,
        role: str,
        name: str,
        reply: Reply,
        prompt: HashedPrompt | None,
        reservation: int | None = None,
    ) -> Callable[[], None]:
        """Charges a reply to the budget, and returns the function that stores it."""
        usd = self._models.roles[model].pricing.of_reply(reply)
        self._replies[name] = reply
        if prompt is not None:
            self._prompt_hashes[name] = prompt.hash
        characters = prompt.characters if prompt else None
        self._progress.budget.charge(self.store.condition_id, model, characters, reply, usd)
        call = (self._owner, self.number, role, name, prompt, reply, usd)
        return partial(self.store.add_call, *call, reservation)

    def _note_uncounted(self, model: str, prompt_characters: int, text: str) -> None:
        self.store.add_lost_call(model, prompt_characters, len(text))
        self._progress.budget.charge_lost(self.store.condition_id, model, prompt_characters, len(text))
        self._progress.stop_if_over_budget()

    def _hash(self, request: Request) -> HashedPrompt:
        self._latest_prompt = hash_prompt(request, self._latest_prompt)
        return self._latest_prompt
