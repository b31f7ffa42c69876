-- No foreign key, because a row outlives its ticket.
CREATE TABLE removals (
    ticket_id text COLLATE "C" PRIMARY KEY,
    deleted_at timestamptz,
    created_at timestamptz,
    phrase_checksums integer[] NOT NULL DEFAULT '{}'
);
ALTER TABLE removals ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE removals IS 'Deleted tickets and redactions, which imports must not undo. Contains no ticket text.';
COMMENT ON COLUMN removals.deleted_at IS 'When the ticket was last deleted. Ignored while a ticket has this id.';
COMMENT ON COLUMN removals.created_at IS 'That of the deleted ticket, to tell it from another ticket with the same id.';
COMMENT ON COLUMN removals.phrase_checksums IS 'For each edit of a field, compute_phrase_checksum() of one phrase that it removed.';
