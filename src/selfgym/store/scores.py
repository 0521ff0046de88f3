"""The scores that a sequential test rests on."""

from selfgym.store.reader import Reader
from selfgym.store.records import EpisodeResult


def scheduled_results(
    reader: Reader, learner: str, view: str, suite: str, run: int, checkpoint: int
) -> dict[str, EpisodeResult]:
    """A scheduled round's finished episodes, by task."""
    sql = """SELECT e.id, task, status, score FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND run = ? AND learner = ? AND view = ? AND checkpoint = ? AND suite = ?
        AND status != 'missing' AND kind = 'scheduled' """
    rows = reader.database.rows(sql, (reader.condition_id, run, learner, view, checkpoint, suite))
    return {row[1]: EpisodeResult(*row) for row in rows}
