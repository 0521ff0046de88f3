"""Summary Memory: one call rewrites the tips, from the previous ones and the scored episodes."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import Experience, Lab
from selfgym.core.shapes import Pattern
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.text import count_tokens
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.tips import read_tips
from selfgym.learners.transcript import SCORE_MEANINGS, rules_of, transcript

FOLDERS = {"retain": "memory/1-retain/", "avoid": "memory/2-avoid/", "try": "memory/3-try-next/"}
PROMPT = """\
An agent keeps a page of tips, which it reads before each new episode. Rewrite the page in the light of \
its latest episodes. It will meet other instances, perhaps under stricter rules, so a tip must hold \
beyond the instance that taught it.

# The rules that it played under

{rules}

# The page so far

{previous}

# The latest episodes

{meaning}

{episodes}

# Your task

Write the whole new page. Keep the earlier tips that still hold, correct those that the episodes \
contradict, and add what is new. Make each tip one concrete sentence that says when to do what. Use at \
most {words} words in all, the most useful tips first, in this form and with nothing else:

Retain:
- something that worked and should be kept
Avoid:
- a mistake that should not be repeated
Try next:
- something untested that is worth finding out"""
_TITLE_TOKENS = 10
_SHAPE = (Pattern("".join(rf"{name}:\n- [^\n]{{8,120}}\n" for name in ("Retain", "Avoid", "Try next"))),)


@dataclass(frozen=True)
class SummaryMemory:
    traits = LearnerTraits(version=2)

    max_tokens: Annotated[int, Field(ge=50)] = 1_500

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
        reply = await lab.ask(_prompt(snapshot, experience, budget, lab), shape=_SHAPE, purpose="summarise")
        tips = read_tips(reply)
        if not tips:
            raise UnusableReply("The reply has no tips under Retain, Avoid or Try next.")
        old_paths = [path for folder in FOLDERS.values() for path in blobs_of(snapshot, folder)]
        # A tip that is repeated word for word keeps the episodes that it first came from.
        old_sources = {snapshot.read(path): snapshot.sources(path) for path in old_paths}
        episodes = [trajectory.episode for trajectory in experience.trajectories]
        page = snapshot.edit(dict.fromkeys(old_paths))
        # The sections take turns, so that the budget cuts each one's least useful tips.
        for tip in sorted(tips, key=lambda tip: tip.rank):
            path = f"{FOLDERS[tip.section]}{tip.rank:03}.md"
            longer = page.remember(path, tip.text, old_sources.get(tip.text, episodes))
            if longer.tokens > budget:
                lab.note(f"Tips past {budget:,} tokens were left out.")
                break
            page = longer
        if not any(blobs_of(page, folder) for folder in FOLDERS.values()):
            raise UnusableReply(f"Not even the first tip fits in {budget:,} tokens.")
        return page


def _prompt(snapshot: Snapshot, experience: Experience, budget: int, lab: Lab) -> str:
    trajectories = experience.trajectories
    fields = {
        "rules": rules_of(trajectories),
        "previous": snapshot.text or "(empty)",
        "meaning": SCORE_MEANINGS[experience.feedback],
        "words": budget * 6 // 10,  # A token is a little more than 0.6 words.
    }
    room = lab.prompt_room - count_tokens(PROMPT.format(episodes="", **fields))
    share = room // len(trajectories) - _TITLE_TOKENS
    episodes = "\n\n".join(
        f"## Episode {number}\n\n{transcript(trajectory, experience.feedback, share, reasoning=True)}"
        for number, trajectory in enumerate(trajectories, 1)
    )
    return PROMPT.format(episodes=episodes, **fields)
