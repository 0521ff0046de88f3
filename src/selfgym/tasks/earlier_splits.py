"""Splits tasks as releases 1 and 2 did, so that their run folders go on with the splits that they have."""

from collections.abc import Sequence
from pathlib import Path

from selfgym.tasks.clusters import join_clusters
from selfgym.tasks.passages import find_passages
from selfgym.tasks.questions.question import Question
from selfgym.tasks.repeats import grouped, twin_key
from selfgym.tasks.split_files import SPLITS
from selfgym.tasks.splits import Splits, TaskSplitter


class EarlierSplitter(TaskSplitter):
    """It knows no twins and no passages, and deals with repeats only if a plain draw would part them."""

    def _dealt(self, split_file: Path | None, ood_ids: Sequence[str]) -> Splits:
        tasks, notes = self.loaded.tasks, self.loaded.notes
        if grouped(self.loaded.questions(), twin_key) or find_passages(self.loaded):
            notes.append(
                "this folder keeps the splits of an earlier release, in which repeats, twins and questions "
                "on one passage may count as new tasks. For a verdict without them, choose another --out."
            )
        if split_file:
            return self._from_file(split_file, ood_ids)
        repeats, earlier_notes = grouped(self.loaded.questions(), Question.fingerprint), len(notes)
        splits = self._drawn(ood_ids)
        split_of = {task: name for name in SPLITS for task in splits[name]}
        if all(len({split_of[task] for task in ids if task in split_of}) < 2 for ids in repeats):
            return splits
        del notes[earlier_notes:]
        left_out, agreeing, ood = set[str](), [], set(ood_ids)
        for ids in repeats:
            first, *others = (question.right_answer() for question in self.loaded.questions(ids))
            if any(other != first for other in others):
                left_out.update(ids)
            else:
                agreeing.append(ids)
                left_out |= set(ids) - ood if ood.intersection(ids) else set()
        join_clusters(self.clusters, agreeing, "repeats of")
        for task in left_out:
            del tasks[task]
            self.clusters.pop(task, None)
        return self._drawn([task for task in ood_ids if task in tasks])
