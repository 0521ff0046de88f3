"""A learner of your own: one lesson from the worst episode of each batch."""

from selfgym import UnusableReply, transcript


class WorstFirst:
    def __init__(self, most: int = 10):  # typed keywords are options
        self.most = most

    def update(self, snapshot, experience, lab):
        worst = min(experience.trajectories, key=lambda trajectory: trajectory.score or 0)
        episode = transcript(worst, experience.feedback, lab.prompt_room // 2)
        lesson = lab.ask(f"{worst.briefing.rules}\n\n{episode}\n\nIn one sentence, what should change?")
        if not lesson:
            raise UnusableReply("The lesson was empty.")
        path = f"memory/lessons/{experience.update:06}.md"
        snapshot = snapshot.remember(path, f"- {lesson[:400]}", [worst.episode])
        lessons = [name for name in snapshot.learned if name.startswith("memory/")]
        while len(lessons) > self.most or snapshot.tokens > lab.room:
            snapshot = snapshot.edit({lessons.pop(0): None})  # the oldest goes
        return snapshot
