-- A pruned run gives up its claim on an artifact, and the row stays to tell a pruned artifact from a lost one.
ALTER TABLE run_artifacts ADD COLUMN pruned BIGINT NOT NULL DEFAULT 0;
CREATE INDEX run_artifacts_by_digest ON run_artifacts (digest, pruned);

ALTER TABLE change_runs ADD COLUMN pruned_at BIGINT;
