-- Large values have tables of their own, so that listing and watching runs reads none of them.

CREATE TABLE bundles (
    hash  TEXT PRIMARY KEY,
    -- JSON: what a listing says of the study.
    facts TEXT NOT NULL,
    study TEXT NOT NULL
) STRICT;

CREATE TABLE files (
    bundle  TEXT NOT NULL REFERENCES bundles,
    name    TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (bundle, name)
) STRICT;

CREATE TABLE runs (
    id             INTEGER PRIMARY KEY,
    bundle         TEXT NOT NULL REFERENCES bundles,
    overrides      TEXT NOT NULL,
    origin         TEXT NOT NULL CHECK (origin IN ('served', 'submitted', 'simulated')),
    status         TEXT NOT NULL CHECK (status IN ('pending', 'starting', 'running', 'finished')),
    sub_status     TEXT NOT NULL DEFAULT '',
    details        TEXT NOT NULL DEFAULT '',
    pending_at     TEXT NOT NULL,
    starting_at    TEXT,
    running_at     TEXT,
    finished_at    TEXT,
    volunteers     INTEGER NOT NULL DEFAULT 0,
    rounds_done    INTEGER NOT NULL DEFAULT 0,
    epsilon        REAL,
    -- What the organiser has asked for. The node reads these, whichever process wrote them.
    rounds_started INTEGER NOT NULL DEFAULT 0,
    serial         INTEGER NOT NULL DEFAULT 0,
    start          INTEGER NOT NULL DEFAULT 0,
    stop           INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX unfinished ON runs (id) WHERE status != 'finished';

CREATE TABLE checkpoints (
    run        INTEGER PRIMARY KEY REFERENCES runs,
    checkpoint BLOB NOT NULL
) STRICT;

-- Kept until the run is over.
CREATE TABLE tests (
    run  INTEGER PRIMARY KEY REFERENCES runs,
    file BLOB NOT NULL
) STRICT;

-- Globals that the organiser has set, until a checkpoint holds them.
CREATE TABLE globals (
    run    INTEGER NOT NULL REFERENCES runs,
    tag    TEXT NOT NULL,
    serial INTEGER NOT NULL,
    value  BLOB NOT NULL,
    PRIMARY KEY (run, tag)
) STRICT;

-- Every attempt at a round.
CREATE TABLE rounds (
    run   INTEGER NOT NULL REFERENCES runs,
    seq   INTEGER NOT NULL,
    round INTEGER NOT NULL,
    done  INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT;

CREATE UNIQUE INDEX done_once ON rounds (run, round) WHERE done;

CREATE TABLE results (
    run   INTEGER NOT NULL REFERENCES runs,
    round INTEGER NOT NULL,
    -- A safetensors file.
    model BLOB,
    -- Of a vector study.
    sum   BLOB,
    PRIMARY KEY (run, round)
) STRICT;

CREATE TABLE log (
    run   INTEGER NOT NULL REFERENCES runs,
    seq   INTEGER NOT NULL,
    time  TEXT NOT NULL,
    text  TEXT,
    event TEXT,
    PRIMARY KEY (run, seq)
) STRICT;
