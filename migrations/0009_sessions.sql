-- Who is signed in to the dashboard. Any row may be deleted at any time, which signs that browser out.
CREATE TABLE sessions (
    id             TEXT   NOT NULL PRIMARY KEY, -- a digest of the cookie, which is stored nowhere
    user_id        BIGINT NOT NULL,
    login          TEXT   NOT NULL,
    tokens         BYTEA  NOT NULL, -- sealed with a key that takes both the cookie and the client secret
    renewing_until BIGINT NOT NULL, -- a refresh token works once, so one request at a time may use it
    rights         TEXT   NOT NULL, -- JSON: {"read": [repository ids], "write": [...]}
    checked_at     BIGINT NOT NULL, -- when GitHub gave those
    expires_at     BIGINT NOT NULL
);

-- The token of whoever approved a triage in the dashboard, until a worker has posted with it.
CREATE TABLE lent_tokens (
    run_id TEXT  NOT NULL PRIMARY KEY,
    token  BYTEA NOT NULL -- sealed with a key that takes the App's private key
);
