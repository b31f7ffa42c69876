CREATE TABLE keywords (
    ticket_id text COLLATE "C" PRIMARY KEY REFERENCES tickets ON DELETE CASCADE,
    status text NOT NULL,
    category text,
    created_at timestamptz,
    weights sparsevec NOT NULL,
    terms integer[] NOT NULL,
    is_hungarian boolean,
    problem_digest bytea,
    fix_stems integer[],
    fix_reference text
) WITH (toast_tuple_target = 8160);
ALTER TABLE keywords ALTER weights SET STORAGE MAIN, ALTER terms SET STATISTICS 0, ALTER fix_stems SET STATISTICS 0, ALTER fix_reference SET STATISTICS 0;
CREATE INDEX keywords_with_fix ON keywords (status) WHERE fix_stems IS NOT NULL;
CREATE INDEX keywords_terms ON keywords USING gin (terms);
ALTER TABLE keywords ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE keywords IS 'Each ticket''s terms, as hashes, and their BM25 weights.';
COMMENT ON COLUMN keywords.terms IS 'The index keys: high-weight terms, the other terms negated, and the category.';
COMMENT ON COLUMN keywords.problem_digest IS 'A hash of build_embedding_text(), which changes with the boilerplate.';
COMMENT ON COLUMN keywords.fix_stems IS 'Hashed word stems of the fix; null if the resolution does not say what was done.';
COMMENT ON COLUMN keywords.fix_reference IS 'The id that the resolution refers to, as in "Duplicate of HD-12".';
COMMENT ON COLUMN keywords.is_hungarian IS 'False for English; null if the language is undetermined.';

CREATE TABLE term_statistics (
    term integer PRIMARY KEY,
    ticket_count integer NOT NULL,
    high_weight_count integer NOT NULL
);
COMMENT ON TABLE term_statistics IS 'Document frequencies of the terms in two or more tickets. Shared by all readers; may be stale.';
COMMENT ON COLUMN term_statistics.high_weight_count IS 'The number of tickets in which the term has a high weight.';

CREATE TABLE spellings (
    prefix bigint PRIMARY KEY,
    accents text NOT NULL
);
COMMENT ON TABLE spellings IS 'The most frequent accents of word prefixes, by hash; contains no letters. Shared by all readers.';
