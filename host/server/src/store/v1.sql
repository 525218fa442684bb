-- One row.
CREATE TABLE cluster (
    origin INTEGER NOT NULL, -- when this cluster's history begins
    inventory TEXT NOT NULL DEFAULT '[]' -- JSON: an engine's nodes, in the order of their units
) STRICT;

-- What the tasks of a group share. `id` is that of the first task; the others follow it.
CREATE TABLE submissions (
    id INTEGER PRIMARY KEY,
    tasks INTEGER NOT NULL,
    job INTEGER NOT NULL, -- the first id of the whole job
    last INTEGER NOT NULL, -- and its last
    task_group TEXT, -- the group's name
    request TEXT, -- once its memory is fitted
    peak_mib INTEGER,
    was_short INTEGER NOT NULL DEFAULT 0,
    reruns_from INTEGER, -- bounds on the ids whose retry makes some of its tasks run again
    reruns_through INTEGER,
    gang INTEGER, -- the gang that its tasks are of
    submitted INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    gid INTEGER NOT NULL,
    user TEXT NOT NULL,
    queue TEXT NOT NULL,
    idempotency_key TEXT,
    fingerprint TEXT NOT NULL, -- of what was sent, before the admit policy saw it
    shared_after TEXT, -- JSON: the dependencies of all its tasks, by ids
    spec TEXT NOT NULL, -- JSON: the submission as admitted, without its environment
    env TEXT NOT NULL -- JSON, in the first group only; last, so that listing jobs does not read it
) STRICT;
CREATE UNIQUE INDEX submissions_by_key ON submissions (uid, idempotency_key)
    WHERE idempotency_key IS NOT NULL;
CREATE INDEX submissions_by_gang ON submissions (gang) WHERE gang IS NOT NULL;
CREATE INDEX submissions_by_rerun ON submissions (reruns_through) WHERE reruns_through IS NOT NULL;

-- Rows with an `ended` are the archive, which the daemon does not keep in memory.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions,
    task INTEGER,
    own_after TEXT, -- JSON: its dependencies beyond those of its group
    mark TEXT,
    started_request TEXT, -- its group's fitted request when it started
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    evictions INTEGER NOT NULL DEFAULT 0, -- how many of those were preempted
    is_stopping INTEGER NOT NULL DEFAULT 0,
    started INTEGER,
    units TEXT,
    alternative INTEGER NOT NULL DEFAULT 0,
    walltime INTEGER, -- as booked; a reservation that starts late has less than it asked for
    reserved_for INTEGER, -- the start of an accepted reservation
    evicted_by INTEGER, -- the job that it was last evicted for
    evicted_until INTEGER, -- when the eviction under way stops it
    ended INTEGER,
    exit_code INTEGER,
    reason TEXT
) STRICT;
CREATE INDEX live_jobs ON jobs (id) WHERE ended IS NULL;
CREATE INDEX running_jobs ON jobs (id) WHERE state = 'running';
CREATE INDEX reserved_jobs ON jobs (id) WHERE state = 'reserved';
CREATE INDEX jobs_by_end ON jobs (ended, started) WHERE ended IS NOT NULL;

-- What an elastic job last reported, and what each of its processes did in one attempt.
CREATE TABLE work (job INTEGER PRIMARY KEY, items_left INTEGER, item_time REAL) STRICT;
CREATE TABLE efforts (
    process INTEGER PRIMARY KEY,
    attempt INTEGER NOT NULL,
    init_time INTEGER NOT NULL,
    investment REAL NOT NULL
) STRICT;

CREATE TABLE notes (
    plugin TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (plugin, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE drained_nodes (name TEXT PRIMARY KEY, drains TEXT NOT NULL) STRICT; -- a JSON list
CREATE TABLE paused_queues (name TEXT PRIMARY KEY, cause TEXT NOT NULL) STRICT;

CREATE TABLE generations (
    number INTEGER PRIMARY KEY,
    replaced INTEGER, -- where a rollback from this one leads
    is_rollback INTEGER NOT NULL,
    config TEXT NOT NULL -- JSON, with every plugin file pinned to its digest
) STRICT;

-- The audit trail.
CREATE TABLE swaps (id INTEGER PRIMARY KEY, swap TEXT NOT NULL) STRICT;

-- The ledger: a row for each instance type and leaf level of each charge.
CREATE TABLE charges (
    job INTEGER NOT NULL,
    user TEXT NOT NULL,
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    walltime INTEGER NOT NULL,
    part TEXT NOT NULL, -- used, preempted or placeholder
    is_inner INTEGER NOT NULL,
    instance_type TEXT NOT NULL,
    level TEXT NOT NULL,
    units INTEGER NOT NULL
) STRICT;
CREATE INDEX charges_by_job ON charges (job);
CREATE INDEX charges_by_end ON charges (until);

-- The core's totals in unit-seconds, so that a start reads days and not charges.
CREATE TABLE usage (
    day INTEGER NOT NULL,
    user TEXT NOT NULL,
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    used INTEGER NOT NULL,
    preempted INTEGER NOT NULL,
    placeholder INTEGER NOT NULL,
    asked INTEGER NOT NULL,
    PRIMARY KEY (day, user, project, queue)
) STRICT, WITHOUT ROWID;
