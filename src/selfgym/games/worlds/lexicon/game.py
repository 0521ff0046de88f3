"""Lexicon: hundreds of invented words, each with a hidden meaning. A few are common, and most are rare."""

from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

from selfgym.core.actions import Outcome
from selfgym.core.rng import Rng
from selfgym.games.base import Mode
from selfgym.games.worlds.base import World, hidden_choice, invented_words, named_in
from selfgym.games.worlds.lexicon.ideal import LexiconLearner
from selfgym.games.worlds.lexicon.language import LANGUAGES, WORDS, Language, words_in


class Lexicon(World):
    ideal_learner = LexiconLearner

    @property
    def _language(self) -> Language:
        return LANGUAGES[self.size]

    def rules(self) -> str:
        language = self._language
        how = "Your action is the meaning of the word that you are shown."
        if language.offered > 1:
            shown = "one word"
            if self.mode == "explore":
                shown = f"{language.offered} words, and choose one of them to translate"
            how = f"At each step you are shown {shown}. Write your action as WORD = MEANING."
        return (
            f"You translate words of an unknown language. {how} The right meaning earns 1, and any other 0.\n"
            f"Meanings: {', '.join(language.meanings)}.\n"
            f"The language has {language.words:,} words, and some come up far more often than others. Each "
            "has one of these meanings, and several may have the same. How a word is spelt says nothing "
            "about its meaning. The meanings are hidden, and carry over from one episode to the next.\n"
            + self.closing_rules("what the word that you translated means")
        )

    def observe(self) -> str:
        words = self._words()
        wanted = "Choose one word to" if len(words) > 1 else "Word to"
        return f"Turn {self.position + 1} of {self.max_steps}. {wanted} {WORDS} {', '.join(words)}."

    def actions(self) -> list[str]:
        language = self._language
        return [language.action(word, meaning) for word in self._words() for meaning in language.meanings]

    def play(self, action: str) -> Outcome:
        words, guess = self._words(), named_in(action, self._language.meanings)
        word = words[0] if len(words) == 1 else named_in(action, words)  # A single word need not be named.
        if word is None or guess is None:
            return self.illegal("That is not one of the words shown with one of the meanings.")
        meaning = self._meaning(word)
        if guess == meaning:
            return self.outcome(1, f"Right: {word} means {meaning}.")
        return self.outcome(0, f"Wrong: {word} means {meaning}.")

    @staticmethod
    def reference(seen: Sequence[str], mode: Mode, **options: Any) -> str:
        """It knows the hidden rule."""
        game, word = Lexicon(0, mode, **options), words_in(seen[-1])[0]
        return game._language.action(word, game._meaning(word))

    def _meaning(self, word: str) -> str:
        meanings = self._language.meanings
        return meanings[hidden_choice(len(meanings), self.world, self.changed, word)]

    def _words(self) -> list[str]:
        vocabulary, bounds = _vocabulary(self._language.words, self.world)
        rng = Rng(self.seed, "words", self.position)
        words: dict[str, None] = {}
        while len(words) < (self._language.offered if self.mode == "explore" else 1):
            words.setdefault(vocabulary[bisect(bounds, rng.random() * bounds[-1])])
        return list(words)


@lru_cache(maxsize=256)
def _vocabulary(count: int, world: int) -> tuple[list[str], list[float]]:
    """The words and their summed frequencies. As in real languages, the nth has 1/n of the first one's."""
    return invented_words(count, world), list(accumulate(1 / rank for rank in range(1, count + 1)))
