-- From a ticket to its row in keywords.

-- Comments keep the shape and the column name of their export. comment_keys lists those names, where an import knew them.
CREATE FUNCTION extract_comment_text(attributes jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    key_pattern CONSTANT text := 'comment|notes|conversations|journals|article|megjegyz|hozzaszol';
    text_keys CONSTANT text[] := '{body_text,body,Body,plain_body,notes,text,content,value,memoText,thetext}';
BEGIN
    IF attributes = '{}' THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT string_agg(ticketsearch.strip_markup(content #>> '{}'), E'\n')
        FROM jsonb_each(attributes - 'comment_keys') AS attribute, LATERAL (
            SELECT jsonb_path_query(attribute.value, 'lax $[*]')
            UNION ALL
            SELECT item -> unnest(text_keys) FROM jsonb_path_query(attribute.value, 'strict $.** ? (@.type() == "object")') AS item
        ) AS contents (content)
        WHERE jsonb_typeof(content) = 'string'
            AND (attribute.key = 'comments' OR coalesce(attributes -> 'comment_keys' ? attribute.key, ticketsearch.fold_text(attribute.key) ~ key_pattern))
    );
END $$;
COMMENT ON FUNCTION extract_comment_text IS 'The text of the comments in a ticket''s attributes, without markup.';

CREATE FUNCTION subtract_lines(content text, other text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF content = other THEN
        RETURN NULL;
    END IF;
    RETURN (
        SELECT string_agg(line, E'\n')
        FROM (SELECT string_to_table(content, E'\n') EXCEPT SELECT string_to_table(other, E'\n')) AS lines (line)
    );
END $$;
COMMENT ON FUNCTION subtract_lines IS 'The lines of content that other lacks, in any order.';

CREATE TYPE term_frequencies AS (
    terms integer[],
    frequencies double precision[]
);
COMMENT ON TYPE term_frequencies IS 'Parallel arrays. The frequencies of a repeated term add up; 0 makes it an index key only.';

CREATE FUNCTION append_terms(counts term_frequencies, terms integer[], frequency double precision) RETURNS term_frequencies
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(counts.terms || terms, counts.frequencies || array_fill(frequency, ARRAY[coalesce(cardinality(terms), 0)]))::term_frequencies;
COMMENT ON FUNCTION append_terms IS 'Adds terms to counts, each with the same frequency.';

CREATE FUNCTION collect_terms(content text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT term FROM count_terms(NULL, NULL, content));
END $$;
COMMENT ON FUNCTION collect_terms IS 'The distinct terms of the words of a text.';

CREATE FUNCTION compute_term_weights(counts term_frequencies, ticket_length double precision, OUT terms integer[], OUT weights sparsevec)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    k1 CONSTANT double precision := 2;
    b CONSTANT double precision := 0.9;
    -- Fixed, so that a ticket's weights need no rewriting as the collection grows.
    average_length CONSTANT double precision := 200;
    max_sparsevec_entries CONSTANT integer := 16000;
    high_weight_threshold CONSTANT double precision := 0.4;
    length_norm CONSTANT double precision := k1 * (1 - b + b * ticket_length / average_length);
    entries text[];
BEGIN
    SELECT array_agg(CASE WHEN weight > high_weight_threshold THEN term ELSE -term END),
        array_agg(term::text || ':' || weight::real::text) FILTER (WHERE weight > 0)
    INTO terms, entries
    FROM (
        SELECT term, sum(frequency) / (sum(frequency) + length_norm)
        FROM (SELECT unnest(counts.terms), unnest(counts.frequencies)) AS t (term, frequency) GROUP BY term
    ) AS weighted (term, weight);
    IF cardinality(entries) > max_sparsevec_entries THEN  -- the others remain index keys
        entries := ARRAY(
            SELECT entry FROM unnest(entries) AS entry ORDER BY split_part(entry, ':', 2)::real DESC, entry LIMIT max_sparsevec_entries
        );
    END IF;
    weights := concat('{', array_to_string(entries, ','), '}/', get_term_space_size());
END $$;
COMMENT ON FUNCTION compute_term_weights IS 'The index keys and the BM25 weights of a ticket''s terms.';

CREATE FUNCTION compute_keyword_row(
    ticket tickets, OUT terms integer[], OUT weights sparsevec, OUT is_hungarian boolean, OUT problem_digest bytea
)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = ticketsearch, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    language_sample_length CONSTANT integer := 300;
    -- Added to the 1 that a variant counts anywhere.
    title_variant_frequency CONSTANT double precision := 4;
    -- A word counts once in the comments, and less in a long thread: half as much among this many terms.
    comment_frequency CONSTANT double precision := 0.25;
    comment_half_length CONSTANT double precision := 200;
    title text := to_plain_text(ticket.title);
    description text := to_plain_text(ticket.description);
    resolution CONSTANT text := to_plain_text(ticket.resolution);
    comments CONSTANT text := mask_secrets(extract_comment_text(ticket.attributes));
    full_text CONSTANT text := concat_ws(E'\n', title, description, resolution);
    weighted_text text;
    folded text;
    comment_terms integer[];
    counts term_frequencies;
    ticket_length double precision;
BEGIN
    SELECT p.title, p.description INTO title, description FROM clean_problem(title, description) AS p;
    problem_digest := compute_problem_digest(join_problem(title, description));
    weighted_text := concat_ws(E'\n', title, description, resolution);
    is_hungarian := is_hungarian(
        left(coalesce(title, '') || ' ' || left(coalesce(description, ''), language_sample_length), language_sample_length) || ' '
    );
    SELECT array_agg(term), array_agg(frequency), coalesce(sum(frequency), 0) INTO counts.terms, counts.frequencies, ticket_length
    FROM count_terms(title, description, resolution);

    folded := fold_text(weighted_text);
    counts := append_terms(counts, hash_identifier_variants(folded), 1);
    counts := append_terms(counts, hash_identifier_variants(fold_text(title)), title_variant_frequency);
    IF coalesce(is_hungarian, length(weighted_text) < language_sample_length) THEN
        counts := append_terms(counts, hash_compound_variants(folded), 1);
        counts := append_terms(counts, hash_compound_variants(fold_text(title)), title_variant_frequency);
    END IF;
    comment_terms := collect_terms(comments) || hash_identifier_variants(fold_text(comments));
    counts := append_terms(counts, comment_terms, comment_frequency / (1 + cardinality(comment_terms) / comment_half_length));

    -- Without weight, so that identifiers and phrases are found there too.
    folded := fold_text(subtract_lines(full_text, weighted_text));
    counts := append_terms(
        counts, collect_terms(folded) || hash_identifier_variants(folded) || hash_id_forms(generate_id_forms(ticket.id)), 0
    );
    SELECT array_remove(w.terms || hash_category(ticket.category), NULL), w.weights INTO terms, weights
    FROM compute_term_weights(counts, ticket_length) AS w;
END $$;
COMMENT ON FUNCTION compute_keyword_row IS 'A ticket''s index keys, BM25 weights and language, for the table keywords.';
