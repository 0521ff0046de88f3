"""A search and then its winner's comparison with the original, in one folder and within one budget."""

import time
from pathlib import Path

from selfgym.core.errors import InputError
from selfgym.core.text import count_tokens
from selfgym.engine.calls.progress import Progress
from selfgym.engine.compare.given import add_condition, compare_in
from selfgym.engine.resume.manifest import record_models
from selfgym.engine.search.searcher import Searcher
from selfgym.engine.session import Session
from selfgym.experiment.search.patch import PATCH, Files
from selfgym.experiment.search.plan import SearchPlan
from selfgym.store.comparisons import find_by_key
from selfgym.store.searches import Search, save_search, stored_search
from selfgym.store.writer import Store


async def search_and_confirm(plan: SearchPlan, out: Path, will_apply: bool, progress: Progress) -> None:
    """Raises InputError before any model call, or RunStopped if the work can be resumed."""
    async with Session(out, progress) as session:
        stores = list(session.stores().values())
        store = find_by_key(stores, plan.key, plan.addresses)
        if store is None and will_apply:
            _require_no_waiting_patch(plan, stores, out)
        search = store and stored_search(store)
        # A winner stays the winner. A search that has none goes on if its limits have been raised.
        if not (store and search and search.ending and (search.winner or search.ending in _FINAL)):
            store, search = await _search(session, plan, store, out)
        store.manifest.asked_at = time.time()
        if winner := search.winner:
            draft = store.snapshots.load(winner.draft or "")
            given = plan.confirmation(draft, winner.number, search.spent)
            if search.confirmation != given.key:
                search.confirmation = given.key
                search.tokens_added = _tokens_added(plan.subject.files, plan.subject.files_of(draft))
                save_search(store, search)
            await compare_in(session, given, [store])


_FINAL = ("ceiling", "proposer")


def _tokens_added(old: Files, new: Files) -> int:
    return sum(
        count_tokens(data.decode()) - count_tokens(old.get(path, b"").decode()) for path, data in new.items()
    )


async def _search(session: Session, plan: SearchPlan, store: Store | None, out: Path) -> tuple[Store, Search]:
    models, subject = session.models(plan.plan), plan.subject
    prepared = await session.prepare(plan.plan, models, store, {subject.name: plan.original})
    folder = session.open_to_write()
    (out / PATCH).unlink(missing_ok=True)  # An earlier search has stored its own, and can write it again.
    with folder.database.transaction():
        store = store or add_condition(folder, plan.plan, plan.key, f"search from {subject.name[-60:]}")
        search = stored_search(store) or Search(
            subject.name, str(subject.place), subject.draft.id, plan.sealed, plan.worth
        )
        search.ending = None
        save_search(store, search)
        store.snapshots.save(subject.draft)
        store.snapshots.save(plan.original)
        record_models(store, models, models.roles)
        store.manifest.addresses = plan.addresses
        store.manifest.complete = False
        store.manifest.asked_at = time.time()
    [context] = session.contexts([prepared], [store])
    played = search.spent.episodes
    await session.run([context], [Searcher(context, plan, search).run], played, played, [store])
    return store, search


def _is_applied(patch: str, text: str) -> bool:
    """It is judged by the lines that the patch adds, or else by those that it removes."""
    lines = [line for line in patch.split("\n") if not line.startswith(("+++ ", "--- "))]
    added, removed = ({line[1:].strip("\ufeff \t\r") for line in lines if line[:1] == sign} for sign in "+-")
    if new := added - removed - {""}:
        return all(line in text for line in new)
    return not removed - {""} <= set(map(str.strip, text.split("\n")))


def _require_no_waiting_patch(plan: SearchPlan, stores: list[Store], out: Path) -> None:
    """Whoever edits the files and then adds --apply means the patch that was made, and no new search."""
    if not (out / PATCH).is_file():
        return
    patch, subject = (out / PATCH).read_bytes().decode(errors="replace"), plan.subject
    for search in filter(None, map(stored_search, stores)):
        is_own = search.place == str(subject.place) and search.winner and search.winner.patch == patch
        if is_own and search.original != subject.draft.id and not _is_applied(patch, subject.draft.text):
            raise InputError(
                f"{subject.name} was edited after {out / PATCH} was made, so nothing is applied. Undo "
                "the edit, or leave --apply out to search from the edited version."
            )
