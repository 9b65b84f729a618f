-- Repositories take turns at the workers. A job that names none, such as a pressed button, has the empty key.
ALTER TABLE jobs ADD COLUMN repo_key TEXT NOT NULL DEFAULT '';
DROP INDEX jobs_by_due;
CREATE INDEX jobs_by_repo ON jobs (lane, repo_key, id, due_at);
CREATE INDEX jobs_under_lease ON jobs (lane, repo_key) WHERE lease IS NOT NULL;

-- The latest turn that each repository had. Any row may be deleted at any time.
CREATE TABLE turns (
    lane     TEXT   NOT NULL,
    repo_key TEXT   NOT NULL,
    turn     BIGINT NOT NULL,
    PRIMARY KEY (lane, repo_key)
);
CREATE INDEX turns_in_order ON turns (turn);
