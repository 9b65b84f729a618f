-- Each diagnosis with the checks on it, for queries. It is written with its event, and the log is the truth.
CREATE TABLE issue_analyses (
    run_id     TEXT   NOT NULL REFERENCES change_runs (id),
    round      BIGINT NOT NULL, -- 2 after a second retrieval
    repo_key   TEXT   NOT NULL REFERENCES repos (repo_key),
    issue      BIGINT,          -- absent in an evaluation
    diagnosis  TEXT   NOT NULL, -- JSON, with the model and the citations
    grounded   BIGINT NOT NULL,
    low_risk   BIGINT NOT NULL,
    permitted  BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, round)
);
CREATE INDEX issue_analyses_by_issue ON issue_analyses (repo_key, issue, created_at);
