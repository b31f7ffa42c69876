CREATE TABLE import_mappings (
    headers text PRIMARY KEY,
    options jsonb NOT NULL
);
COMMENT ON TABLE import_mappings IS 'Import options, reused for files with the same headers.';
