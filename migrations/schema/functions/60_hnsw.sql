-- The definition of the optional HNSW indexes, shared by `ticketsearch index` and by searches.

CREATE FUNCTION build_index_expression(operand text, dimensions integer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN dimensions <= 4000 THEN format('(%s::halfvec(%s))', operand, dimensions)
    ELSE format('(subvector(%s, 1, 4000)::halfvec(4000))', operand)
END;
COMMENT ON FUNCTION build_index_expression IS 'The SQL of the HNSW key: 16-bit floats of at most 4,000 dimensions, pgvector''s limit.';

CREATE FUNCTION build_index_key(dimensions integer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (
    SELECT format('%s %s.halfvec_ip_ops', regexp_replace(
        build_index_expression('embedding', dimensions), '(halfvec|subvector)', replace(schema_name, '\', '\\') || '.\1', 'g'
    ), schema_name)
    FROM pg_extension, concat(extnamespace::regnamespace) AS schema_name WHERE extname = 'vector'
);
COMMENT ON FUNCTION build_index_key IS 'The key and operator class for CREATE INDEX, valid under any search path.';

-- Every role can read the catalogue, so names and predicates contain a hash of the category.
CREATE FUNCTION build_hnsw_index_name(model_id integer, category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'optional_hnsw_' || model_id::text || coalesce('_' || to_hex(hashtextextended(category, 0)), '');
COMMENT ON FUNCTION build_hnsw_index_name IS 'The name of a model''s index of one category, or of all tickets if category is null.';

CREATE FUNCTION build_category_predicate(category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'hashtextextended(category, 0) = ''' || hashtextextended(category, 0)::text || '''::bigint';
COMMENT ON FUNCTION build_category_predicate IS 'The SQL predicate of a category''s partial HNSW index.';

CREATE FUNCTION has_hnsw_index(model_id integer, category text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    index_oid oid := to_regclass('ticketsearch.' || ticketsearch.build_hnsw_index_name(model_id, category));
BEGIN
    RETURN index_oid IS NOT NULL AND EXISTS (SELECT FROM pg_catalog.pg_index WHERE indexrelid = index_oid AND indisvalid);
END $$;
COMMENT ON FUNCTION has_hnsw_index IS 'Whether the index that build_hnsw_index_name() names exists and is valid.';
