CREATE TABLE boilerplate (
    hash bigint NOT NULL,
    kind text NOT NULL,
    PRIMARY KEY (hash, kind)
);
COMMENT ON TABLE boilerplate IS 'Hashes of the text that the collection shows to be boilerplate; list_boilerplate() shows the text. Shared by all readers.';
COMMENT ON COLUMN boilerplate.kind IS 'sentence, lead-in (a label or opening clause), field (a label with its value) or closing note.';

CREATE TABLE boilerplate_patterns (
    pattern text PRIMARY KEY,
    -- The match also raises an error for an invalid expression.
    CONSTRAINT boilerplate_patterns_valid CHECK (length(pattern) <= 1000 AND '' !~* pattern)
);
COMMENT ON TABLE boilerplate_patterns IS 'A DBA''s regular expressions for text to leave out of searches. Case is ignored; ^ and $ match at each line.';
