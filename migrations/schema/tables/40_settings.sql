CREATE TABLE collection (
    singleton boolean PRIMARY KEY DEFAULT true CONSTRAINT collection_one_row CHECK (singleton),
    ticket_count bigint NOT NULL DEFAULT 0,
    counted_at timestamptz,
    change_count bigint NOT NULL DEFAULT 0,
    boilerplate_checksum bigint NOT NULL DEFAULT 0,
    reindex_after text,
    sample_checksum bigint,
    unlearned_count bigint NOT NULL DEFAULT 0
);
INSERT INTO collection DEFAULT VALUES;
COMMENT ON TABLE collection IS 'One row: the number of tickets when the statistics were last refreshed.';
COMMENT ON COLUMN collection.reindex_after IS 'The ticket id after which changed boilerplate is yet to be applied; null if it is applied.';
COMMENT ON COLUMN collection.unlearned_count IS 'The number of tickets written since a refresh last learned boilerplate.';
COMMENT ON COLUMN collection.sample_checksum IS 'A hash of the sample that boilerplate was last learned from, and of the result.';
COMMENT ON COLUMN collection.change_count IS 'count_ticket_changes() at that time.';

CREATE TABLE ranking (
    singleton boolean PRIMARY KEY DEFAULT true CONSTRAINT ranking_one_row CHECK (singleton),
    keyword_weight double precision NOT NULL DEFAULT 0.25,
    age_weight double precision NOT NULL DEFAULT 0.01,
    ef_search integer,
    CONSTRAINT ranking_in_range CHECK (
        keyword_weight BETWEEN 0 AND 100 AND age_weight BETWEEN 0 AND 100 AND ef_search BETWEEN 1 AND 1000
    )
);
INSERT INTO ranking DEFAULT VALUES;
COMMENT ON TABLE ranking IS 'One row: the weights of hybrid search, and the ef_search of HNSW.';
COMMENT ON COLUMN ranking.ef_search IS 'If null, it grows with the collection: 40 at least, 63 at 100,000 tickets, 200 at a million.';
