"""Searching an outside agent's stored requests for the text of its files."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from selfgym.store.reader import Reader

# An agent may quote a file in part, or take it out of JSON or a database. So it is searched for in passages.
_PASSAGE = re.compile(r"""[^\x00-\x1f"\\\ufffd]{8,200}""")
# An agent lists the head of every skill, whether or not it loads the skill.
_FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---", re.DOTALL)
_MOST_PASSAGES = 100
_MOST_EARLIER = 3
_LONGEST_TEXT = 2_000_000


def shares_reached(
    reader: Reader, episodes: Sequence[int], changes: Mapping[str, tuple[str, str]], earlier: Sequence[int]
) -> dict[str, float]:
    """For each file's text before and after, the share of the episodes in which a new passage was sent.

    A passage does not count if the task itself holds it, or if one of the `earlier` episodes, which had no
    such file, sent it too. A file with no new passage is left out.
    """
    usual = "\n".join(_sent_text(reader, number) for number in earlier[:_MOST_EARLIER])
    passages = {path: found for path, texts in changes.items() if (found := _new_passages(*texts))}
    passages = {path: [each for each in found if each not in usual] for path, found in passages.items()}
    counts = Counter[str]()
    for number in episodes:
        sent = _sent_text(reader, number)
        episode = reader.episode(number)
        task = f"{episode.briefing.rules} {episode.steps[0].observation}" if episode and episode.steps else ""
        counts.update(
            path for path in passages if any(each in sent and each not in task for each in passages[path])
        )
    return {path: counts[path] / len(episodes) for path in passages if episodes}


def _sent_text(reader: Reader, episode: int) -> str:
    own = reader.calls_of_agent(episode)
    hashes = [value for name, value in reader.prompt_hashes("episode", episode).items() if name in own]
    return "\n".join({message.content for value in hashes for message in reader.prompts.load(value).messages})


def _new_passages(before: str, after: str) -> list[str]:
    def passages_of(text: str) -> list[str]:
        return [found.strip() for found in _PASSAGE.findall(text[-_LONGEST_TEXT:]) if re.search(r"\w", found)]

    old = set(passages_of(before))
    for text in (_FRONT_MATTER.sub("", after), after):
        new = [passage for passage in dict.fromkeys(passages_of(text)) if passage not in old]
        if new:
            return new[:: len(new) // _MOST_PASSAGES + 1]
    return []
