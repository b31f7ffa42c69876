CREATE FUNCTION build_embedding_text(title text, description text) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    problem record := ticketsearch.extract_problem(title, description);
BEGIN
    RETURN ticketsearch.join_problem(problem.title, problem.description);
END $$;
COMMENT ON FUNCTION build_embedding_text IS 'The model''s input for a ticket.';

CREATE FUNCTION compute_text_digest(title text, description text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN substr(sha256(convert_to(concat_ws(E'\n', nullif(title, ''), nullif(description, '')), 'UTF8')), 1, 8);
COMMENT ON FUNCTION compute_text_digest IS 'A hash of the text that a vector describes. A change invalidates the vector.';

CREATE FUNCTION compute_problem_digest(embedding_text text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN compute_text_digest(embedding_text, NULL);
COMMENT ON FUNCTION compute_problem_digest IS 'The value of keywords.problem_digest for an output of build_embedding_text().';

CREATE FUNCTION prepare_query(query text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN build_embedding_text(NULL, left(query, 200000));
COMMENT ON FUNCTION prepare_query IS 'The part of a query that is searched for: without markup, secrets and boilerplate.';
