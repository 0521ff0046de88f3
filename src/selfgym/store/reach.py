"""Which files have reached the model. That is found out for each episode as it ends, and stored with it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from selfgym.core.episode import Episode
from selfgym.core.front_matter import body_of, front_matter_of
from selfgym.core.passages import passages_of
from selfgym.store.reader import Reader

NAMED = "(named in a command)"
_MOST_PASSAGES = 100
_MOST_KEPT = 5
_MOST_EARLIER = 3
_LONGEST_KEPT = 200


@dataclass
class Watch:
    """What to look for in the episodes of one side."""

    texts: Mapping[str, str]  # The new and changed files that are text.
    earlier: Mapping[str, str]  # All texts of the side that this one is compared with.
    others: Iterable[str] = ()  # This side's unchanged texts.
    programs: Collection[str] = ()  # These files count where a command names them.
    passages: dict[str, list[str]] = field(init=False)

    def __post_init__(self) -> None:
        """A file is known by passages that no other has, and if possible by new ones."""
        found = {
            path: passages_of(self._telling(path, text)) or passages_of(text)
            for path, text in self.texts.items()
        }
        counts = Counter(
            passage for each in (*found.values(), *map(passages_of, self.others)) for passage in each
        )
        self.passages = {}
        for path, passages in found.items():
            own = [passage for passage in passages if counts[passage] == 1]
            old = set(passages_of(self.earlier.get(path, "")))
            own = [passage for passage in own if passage not in old] or own
            self.passages[path] = own[:: len(own) // _MOST_PASSAGES + 1]

    def _telling(self, path: str, text: str) -> str:
        return new_description(text, self.earlier.get(path, "")) or body_of(text)

    def reached_in(self, reader: Reader, number: int, episode: Episode) -> dict[str, tuple[str, ...]]:
        """For each file that has reached the model, some of the passages that show it."""
        sent = _sent_text(reader, number, episode.has_known_prompts) if self.texts else ""
        task = f"{episode.briefing.rules} {episode.steps[0].observation}" if episode.steps else ""
        reached = {}
        for path, text in self.texts.items():
            found = [each for each in self.passages[path] if each in sent and each not in task]
            if not found and (whole := text.strip()) and whole in sent:
                found = [whole[:_LONGEST_KEPT]] if episode.has_known_prompts or whole not in task else []
            if found:
                reached[path] = tuple(sorted(found, key=len)[-_MOST_KEPT:])
        if self.programs:
            commands = [step.action or "" for step in episode.steps]
            if not episode.has_known_prompts:
                own = reader.calls_of_agent(number)
                replies = (reply for name, reply in reader.replies("episode", number).items() if name in own)
                commands += [call.arguments for reply in replies for call in reply.message.tool_calls]
            typed = "\n".join(commands)
            reached |= {path: (NAMED,) for path in self.programs if PurePosixPath(path).name in typed}
        return reached

    def shares(
        self, reader: Reader, episodes: Mapping[int, Episode], baseline: Sequence[int]
    ) -> dict[str, float]:
        """A passage does not count if an outside agent also sends it in the `baseline`, without the file."""
        makes_own_requests = not all(episode.has_known_prompts for episode in episodes.values())
        usual = [
            _sent_text(reader, number, False) for number in baseline[:_MOST_EARLIER] if makes_own_requests
        ]

        def is_usual(passage: str) -> bool:
            is_always_sent = bool(usual) and all(passage in text for text in usual)
            return is_always_sent and not any(passage in text for text in self.earlier.values())

        counts = Counter[str]()
        for number, episode in episodes.items():
            # Earlier releases stored the requests, and not this.
            reached = self.reached_in(reader, number, episode) if episode.reached is None else episode.reached
            counts.update(path for path, passages in reached.items() if not all(map(is_usual, passages)))
        return {path: counts[path] / len(episodes) for path in (*self.texts, *self.programs) if episodes}


def new_description(text: str, earlier: str) -> str:
    """A skill's description, if that has changed and its body has not."""
    head, old = front_matter_of(text), front_matter_of(earlier)
    is_new = head and old and head.description != old.description and body_of(text) == body_of(earlier)
    return head.description if head and is_new else ""


def _sent_text(reader: Reader, episode: int, has_known_prompts: bool) -> str:
    own = reader.calls_of_agent(episode)
    hashes = [value for name, value in reader.prompt_hashes("episode", episode).items() if name in own]
    if has_known_prompts:  # The built-in agent's last prompt repeats the others.
        hashes = hashes[-1:]
    texts: set[str] = set()
    seen: set[bytes] = set()
    for value in hashes:  # Requests begin alike, so each is read backwards only as far as it is new.
        before: bytes | None = value
        while before and before not in seen:
            seen.add(before)
            before, end = reader.prompts.last_of(before)
            texts.update(message.content for message in end.messages)
    return "\n".join(texts)
