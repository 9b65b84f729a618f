-- What triage searches. All of it is a cache, of GitHub, of git and of the runs' logs.
CREATE TABLE retrieval_indexes (
    repo_key           TEXT   NOT NULL PRIMARY KEY,
    format             BIGINT NOT NULL,           -- of its passages and terms
    used_at            BIGINT NOT NULL,
    code_commit        TEXT,
    listed_until       BIGINT,                    -- by GitHub's clock: threads updated earlier have been seen
    is_listed          BIGINT NOT NULL DEFAULT 0, -- the list's end was reached at the last reading
    read_at            BIGINT,                    -- when GitHub was last asked
    github_problem     TEXT,
    embeddings_problem TEXT
);

CREATE TABLE retrieval_passages (
    repo_key   TEXT   NOT NULL REFERENCES retrieval_indexes (repo_key),
    shelf      TEXT   NOT NULL, -- issues, pulls, runs or code
    source     TEXT   NOT NULL, -- a number, a run's id or a path
    part       BIGINT NOT NULL,
    version    TEXT   NOT NULL, -- changes when the source does
    thread     BIGINT,          -- the issue or pull request that it is, or that it ran on
    is_partial BIGINT NOT NULL, -- its comments and its diff are yet to be read
    provenance TEXT   NOT NULL, -- JSON
    digest     TEXT   NOT NULL, -- of the title and the text
    terms      TEXT   NOT NULL, -- stem:count, separated by spaces
    title      TEXT   NOT NULL,
    body       TEXT   NOT NULL,
    PRIMARY KEY (repo_key, shelf, source, part)
);
CREATE INDEX retrieval_passages_by_digest ON retrieval_passages (repo_key, digest);

-- By digest, so that a change to a file has only its changed functions embedded again.
CREATE TABLE retrieval_vectors (
    repo_key  TEXT  NOT NULL REFERENCES retrieval_indexes (repo_key),
    digest    TEXT  NOT NULL,
    model     TEXT  NOT NULL,
    embedding BYTEA NOT NULL, -- little-endian 32-bit floats
    PRIMARY KEY (repo_key, digest)
);
