"""Summary Memory: one call rewrites a page, from the previous one and the scored episodes."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.text import count_tokens, first_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.pages import PAGES, Page
from selfgym.learners.transcript import SCORE_MEANINGS, rules_of, transcript

_TITLE_TOKENS = 10


@dataclass(frozen=True)
class SummaryMemory:
    traits = LearnerTraits(version=2)

    max_tokens: Annotated[int, Field(ge=50)] = 1_500
    # By default, an ordinary game gets the paper's tips. Elsewhere facts carry over, so it writes notes.
    form: Literal["tips", "notes"] | None = None

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        return UpdateCost(
            calls=1,
            input_tokens=sizes.review + (sizes.batch - 1) * sizes.episode,
            calls_with_snapshot=1,
            output_tokens=sizes.reply,
            growth=sizes.reply,
            max_tokens=min(self.max_tokens, sizes.reply),
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        budget = min(self.max_tokens, lab.room)
        are_games = all(trajectory.briefing.form == "action" for trajectory in experience.trajectories)
        form = self.form or ("tips" if are_games else "notes")
        page = PAGES[form]
        prompt = _prompt(page, snapshot, experience, budget, lab)
        items = page.read(await lab.ask(prompt, shape=page.shape(budget), purpose="summarise"))
        if not items:
            raise UnusableReply(f"The reply has no {form} under {page.headings}.")
        folders = {folder for each in PAGES.values() for folder in each.folders.values()}
        old_paths = [path for folder in sorted(folders) for path in blobs_of(snapshot, folder)]
        # An item that is repeated word for word keeps the episodes that it first came from.
        old_sources = {snapshot.read(path): snapshot.sources(path) for path in old_paths}
        episodes = [trajectory.episode for trajectory in experience.trajectories]
        written = blank = snapshot.edit(dict.fromkeys(old_paths))
        for item in page.by_worth(items):
            path = f"{page.folders[item.section]}{item.rank:03}.md"
            sources = old_sources.get(item.text, episodes)
            longer = written.remember(path, item.text, sources)
            if longer.tokens > budget:
                lab.note(f"{form.capitalize()} past {budget:,} tokens were left out.")
                if start := _first_lines(item.text, longer.tokens - budget):
                    written = written.remember(path, start, sources)
                break
            written = longer
        if written is blank:
            raise UnusableReply(f"Not even the first of the {form} fits in {budget:,} tokens.")
        return written


def _first_lines(text: str, excess: int) -> str:
    """As many rows of a long table as fit, where the whole has `excess` tokens too many."""
    return first_tokens(text, max(0, count_tokens(text) - excess)).rpartition("\n")[0]


def _prompt(page: Page, snapshot: Snapshot, experience: Experience, budget: int, lab: Lab) -> str:
    trajectories = experience.trajectories
    fields = {
        "rules": rules_of(trajectories),
        "previous": snapshot.text or "(empty)",
        "meaning": SCORE_MEANINGS[experience.feedback],
        "words": budget * 6 // 10,  # A token is a little more than 0.6 words.
    }
    room = lab.prompt_room - count_tokens(page.prompt.format(episodes="", **fields))
    share = room // len(trajectories) - _TITLE_TOKENS
    episodes = "\n\n".join(
        f"## Episode {number}\n\n{transcript(trajectory, experience.feedback, share, reasoning=True)}"
        for number, trajectory in enumerate(trajectories, 1)
    )
    return page.prompt.format(episodes=episodes, **fields)
