-- Every per-ticket table is keyed by the ticket's id, so that Citus can colocate a ticket's rows.

CREATE TABLE tickets (
    id text COLLATE "C" PRIMARY KEY,
    title text,
    description text,
    resolution text,
    status text NOT NULL,
    category text,
    created_at timestamptz,
    resolved_at timestamptz,
    attributes jsonb NOT NULL DEFAULT '{}',
    CONSTRAINT tickets_status_known CHECK (status IN ('solved', 'open', 'rejected')),
    CONSTRAINT tickets_id_fits CHECK (id ~ '\S' AND length(id) <= 500),
    CONSTRAINT tickets_category_fits CHECK (length(category) <= 500),
    CONSTRAINT tickets_have_text CHECK (coalesce(title, '') ~ '\S' OR coalesce(description, '') ~ '\S'),
    CONSTRAINT tickets_times_real CHECK (
        least(created_at, resolved_at) >= '0001-01-02Z' AND greatest(created_at, resolved_at) < '9999-12-31Z'
    ),
    CONSTRAINT tickets_attributes_object CHECK (jsonb_typeof(attributes) = 'object')
);
-- A search checks the latest tickets for an outage.
CREATE INDEX tickets_created_at ON tickets (created_at);
COMMENT ON TABLE tickets IS 'Helpdesk tickets. A trigger maintains keywords and embeddings for every kind of write.';
COMMENT ON COLUMN tickets.id IS 'The ticketing system''s own id.';
COMMENT ON COLUMN tickets.title IS 'A ticket needs a title or a description.';
COMMENT ON COLUMN tickets.description IS 'The problem, as given: plain text, HTML or wiki markup.';
COMMENT ON COLUMN tickets.resolution IS 'The solution.';
COMMENT ON COLUMN tickets.status IS 'solved, open, or rejected (closed without a solution).';
COMMENT ON COLUMN tickets.category IS 'Any name; searches can filter by it.';
COMMENT ON COLUMN tickets.created_at IS 'Newer tickets rank a little higher.';
COMMENT ON COLUMN tickets.resolved_at IS 'When it was solved or closed.';
COMMENT ON COLUMN tickets.attributes IS 'All other fields, as a JSON object; searches can filter by it.';
