DROP TABLE query_embeddings;

-- Revision 0001 holds one label for each query and ticket: the latest.
DELETE FROM labels AS l USING labels AS later
WHERE later.ticket_id = l.ticket_id AND later.query_id = l.query_id
    AND (coalesce(later.judged_at, '-infinity'), later.judge) > (coalesce(l.judged_at, '-infinity'), l.judge);
ALTER TABLE labels DROP CONSTRAINT labels_pkey;
ALTER TABLE labels ALTER judge DROP DEFAULT, ALTER judge DROP NOT NULL, DROP pooled, DROP leased_by, DROP leased_until;
ALTER TABLE labels ADD CONSTRAINT labels_pkey PRIMARY KEY (ticket_id, query_id);
UPDATE labels SET judge = NULL WHERE judge = '';

ALTER TABLE queries DROP stored_at, DROP text_hash, DROP terms, DROP weights;
