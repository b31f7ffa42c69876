CREATE TABLE removals (
    ticket_id text COLLATE "C" PRIMARY KEY,
    deleted_at timestamptz,
    created_at timestamptz,
    phrase_checksums integer[] NOT NULL DEFAULT '{}'
);
ALTER TABLE removals ENABLE ROW LEVEL SECURITY;
