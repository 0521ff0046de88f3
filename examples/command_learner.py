"""A learner as a command. It needs nothing of selfgym, so it could be in any language.

It is called with the snapshot's folder, which it edits, and a JSON Lines file of episodes.
"""

import json
import sys
from pathlib import Path

folder, experience = map(Path, sys.argv[1:])
episodes = [json.loads(line) for line in experience.read_text(encoding="utf-8").splitlines()]
best = max(episodes, key=lambda episode: episode["score"] or 0)
actions = ", ".join(turn["action"] or "nothing" for turn in best["turns"])

for path, text in (
    ("memory/latest.md", f"Your best recent episode went: {actions:.1000}."),
    ("sources/memory/latest.md", best["episode"]),
):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text(text, encoding="utf-8")
print(f"Kept {best['task']}.")
