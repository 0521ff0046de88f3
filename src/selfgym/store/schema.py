"""The stored format. Any change to it raises FORMAT_VERSION and comes with a migration."""

import struct

FORMAT_VERSION = 1
DATABASE = "run.sqlite"
REPORT = "report.html"

# A train step in brief, so that statistics need not open transcripts:
# self-score, reward (NaN for none), whether the action was legal, hashes of the observation and the action.
MARK = struct.Struct("<dd?II")

SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);  -- JSON

CREATE TABLE blobs (id TEXT PRIMARY KEY, packed INTEGER NOT NULL, data BLOB NOT NULL);

-- `changes` maps a path to a blob, or to null where the file of `base` is gone.
CREATE TABLE snapshots (id TEXT PRIMARY KEY, base TEXT, changes TEXT NOT NULL);

-- One snapshot on some tasks of one view. `chain` names the suites that the snapshot learned on.
CREATE TABLE rounds (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL, chain TEXT NOT NULL, learner TEXT NOT NULL,
    suite TEXT NOT NULL, view TEXT NOT NULL, checkpoint INTEGER NOT NULL, updates INTEGER NOT NULL,
    variant TEXT, snapshot TEXT NOT NULL,
    model TEXT NOT NULL  -- the key of the agent's model in the meta entry `models`
);
CREATE INDEX rounds_by_key ON rounds (run, chain, learner, view, checkpoint, variant);

CREATE TABLE episodes (
    id INTEGER PRIMARY KEY,
    round INTEGER NOT NULL, task TEXT NOT NULL, version TEXT NOT NULL, seen INTEGER,
    status TEXT NOT NULL DEFAULT 'missing', score REAL, steps INTEGER NOT NULL DEFAULT 0,
    unreadable INTEGER NOT NULL DEFAULT 0, illegal INTEGER NOT NULL DEFAULT 0,
    cut_off INTEGER NOT NULL DEFAULT 0, refused INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0, tool_calls INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER DEFAULT 0, cached_tokens INTEGER, cache_write_tokens INTEGER,
    output_tokens INTEGER DEFAULT 0, usd REAL DEFAULT 0, seconds REAL NOT NULL DEFAULT 0,
    note TEXT NOT NULL DEFAULT '', marks BLOB,
    UNIQUE (round, task)
);

CREATE TABLE transcripts (episode INTEGER PRIMARY KEY, data BLOB NOT NULL);  -- JSON, by zlib

CREATE TABLE updates (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL, chain TEXT NOT NULL, learner TEXT NOT NULL, number INTEGER NOT NULL,
    from_checkpoint INTEGER NOT NULL, checkpoint INTEGER NOT NULL,
    parent TEXT NOT NULL, proposed TEXT, snapshot TEXT,
    status TEXT NOT NULL DEFAULT 'missing', note TEXT NOT NULL DEFAULT '', seconds REAL NOT NULL DEFAULT 0,
    gate_parent REAL, gate_candidate REAL,
    UNIQUE (run, chain, learner, number)
);

-- A call belongs to an episode (roles agent and judge) or to an update (role learner).
-- One that was billed and gave no reply has the finish 'failed'. `usd` is at the price of its day,
-- unless the experiment file has stated another since.
CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    episode INTEGER, "update" INTEGER, name TEXT NOT NULL, role TEXT NOT NULL,
    finish TEXT NOT NULL,
    input_tokens INTEGER, cached_tokens INTEGER, cache_write_tokens INTEGER, output_tokens INTEGER,
    model TEXT NOT NULL, provider TEXT NOT NULL, decoder TEXT NOT NULL, seconds REAL NOT NULL,
    time REAL NOT NULL, usd REAL, reply TEXT NOT NULL, reasoning TEXT NOT NULL
);
CREATE UNIQUE INDEX calls_of_episodes ON calls (episode, name) WHERE episode IS NOT NULL;
CREATE UNIQUE INDEX calls_of_updates ON calls ("update", name) WHERE "update" IS NOT NULL;
CREATE INDEX calls_of_judges ON calls (episode) WHERE role = 'judge';

-- One unknown count makes the sum unknown. Some servers name cached tokens only when there are any.
CREATE TRIGGER usage AFTER INSERT ON calls WHEN NEW.role = 'agent' BEGIN
    UPDATE episodes SET
        calls = calls + 1,
        input_tokens = input_tokens + NEW.input_tokens,
        output_tokens = output_tokens + NEW.output_tokens,
        usd = usd + NEW.usd,
        cached_tokens = coalesce(cached_tokens + NEW.cached_tokens, cached_tokens, NEW.cached_tokens),
        cache_write_tokens = coalesce(
            cache_write_tokens + NEW.cache_write_tokens, cache_write_tokens, NEW.cache_write_tokens)
    WHERE id = NEW.episode;
END;

-- The scheduled evaluations, played or not.
CREATE TABLE planned (
    run INTEGER NOT NULL, suite TEXT NOT NULL, learner TEXT NOT NULL, view TEXT NOT NULL,
    checkpoint INTEGER NOT NULL, episodes INTEGER NOT NULL
);

-- The checkpoint chosen on `val`.
CREATE TABLE best (
    run INTEGER NOT NULL, suite TEXT NOT NULL, learner TEXT NOT NULL, checkpoint INTEGER NOT NULL,
    PRIMARY KEY (run, suite, learner)
);
"""
