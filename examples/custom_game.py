"""A game of your own. Try it with: selfgym play examples/custom_game.py:Guess"""

from selfgym import Game, Outcome, Rng


class Guess(Game):
    def __init__(self, seed, mode, highest: int = 30):  # typed keywords are options
        super().__init__(seed, mode)
        self.highest = highest
        self.max_steps = 5 if mode == "strict" else 10
        self.secret = Rng(seed, "secret").between(1, highest)
        self.hints = []

    def rules(self):
        return f"Guess my number, from 1 to {self.highest}. The right guess earns 1, any other 0."

    def observe(self):
        return " ".join(self.hints) or "You have not guessed yet."

    def actions(self):
        return [str(number) for number in range(1, self.highest + 1)]

    def play(self, action):
        if action not in self.actions():
            return Outcome(feedback="That is not one of the numbers.", legal=False)
        if int(action) == self.secret:
            return Outcome(reward=1, terminated=True)
        self.hints.append(f"It is {'above' if self.secret > int(action) else 'below'} {action}.")
        return Outcome(reward=0)

    @staticmethod
    def reference(seen, mode, highest=30):  # optional: a good player, from observations alone
        hints = [hint.split()[-2:] for hint in seen[-1].split(".") if "It is" in hint]
        low = max([0, *(int(number) for side, number in hints if side == "above")])
        high = min([highest + 1, *(int(number) for side, number in hints if side == "below")])
        return str((low + high) // 2)
