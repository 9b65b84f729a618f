-- What the activity page reads, so that its time does not grow with the number of runs.

ALTER TABLE change_runs ADD COLUMN attainment TEXT NOT NULL DEFAULT 'open'; -- open, reached or missed
UPDATE change_runs SET attainment = 'reached' WHERE status IN ('pr_opened', 'committed', 'reproduced', 'verified');
UPDATE change_runs SET attainment = 'missed'
WHERE status IN ('unreproducible', 'refused', 'escalated', 'rejected', 'failed', 'cancelled');

-- Grappy fills these two in from the log when it opens the database, for each run that has no words.
ALTER TABLE change_runs ADD COLUMN title TEXT;
ALTER TABLE change_runs ADD COLUMN words TEXT; -- in lower case, each between spaces
CREATE INDEX change_runs_without_words ON change_runs (id) WHERE words IS NULL;

CREATE INDEX listed_by_repo ON change_runs (repo_key, created_at, id) WHERE status <> 'needs_approval';
CREATE INDEX listed_by_command ON change_runs (repo_key, command, created_at, id) WHERE status <> 'needs_approval';
CREATE INDEX listed_by_status ON change_runs (repo_key, status, created_at, id);
CREATE INDEX listed_by_both ON change_runs (repo_key, command, status, created_at, id);

-- Triggers keep the two tables below in step with change_runs. Nothing else writes to them.

CREATE TABLE run_words (
    stem       TEXT   NOT NULL, -- a word's first four letters
    repo_key   TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    id         TEXT   NOT NULL
);
CREATE UNIQUE INDEX listed_by_stem ON run_words (stem, repo_key, created_at, id);

-- A run counts on the day on which it began. Its cost is cut off at 2^40, so that every sum fits.
CREATE TABLE activity_days (
    repo_key    TEXT   NOT NULL,
    day         BIGINT NOT NULL, -- since the Unix epoch, in UTC
    runs        BIGINT NOT NULL,
    reached     BIGINT NOT NULL,
    missed      BIGINT NOT NULL,
    cost_micros BIGINT NOT NULL,
    PRIMARY KEY (repo_key, day)
);

INSERT INTO activity_days
SELECT repo_key, created_at / 86400000, count(*),
    sum(CASE attainment WHEN 'reached' THEN 1 ELSE 0 END), sum(CASE attainment WHEN 'missed' THEN 1 ELSE 0 END),
    sum(CASE WHEN cost_micros < 1099511627776 THEN cost_micros ELSE 1099511627776 END)
FROM change_runs GROUP BY 1, 2;

