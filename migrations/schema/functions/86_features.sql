-- Stored vectors for clustering. Through these functions a client needs neither pgvector's schema nor its text format.

CREATE FUNCTION pack_vector(embedding vector) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN vector_send(embedding);
COMMENT ON FUNCTION pack_vector IS 'A vector in pgvector''s binary format.';

CREATE FUNCTION pack_sparse_vector(weights sparsevec) RETURNS bytea
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN sparsevec_send(weights);
COMMENT ON FUNCTION pack_sparse_vector IS 'A sparse vector in pgvector''s binary format.';
