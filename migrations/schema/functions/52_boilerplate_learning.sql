-- Learning boilerplate from the collection. Frequency alone would also catch a common symptom, so a frequent
-- segment is boilerplate only if the tickets that share it are no more alike in other ways than random ones.

CREATE FUNCTION measure_cohesion(documents text[], group_keys bigint[], subgroup_keys bigint[], document_indexes integer[])
RETURNS TABLE (group_key bigint, pair_count bigint, lift double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET enable_nestloop = off
BEGIN ATOMIC
    WITH stemmed AS MATERIALIZED (
        SELECT document_index, extract_stems(content, 24) AS stems
        FROM unnest(documents) WITH ORDINALITY AS d (content, document_index) WHERE content <> ''
    ), vectors AS MATERIALIZED (
        SELECT document_index, stem, idf / sqrt(sum(idf * idf) OVER (PARTITION BY document_index)) AS weight
        FROM (
            SELECT document_index, stem, ln(1 + cardinality(documents)::float8 / count(*) OVER (PARTITION BY stem)) AS idf
            FROM stemmed, unnest(stems) AS stem
        ) AS postings
    ), members AS MATERIALIZED (
        -- At most 60 documents of a subgroup are compared.
        SELECT group_key, subgroup_key, document_index FROM (
            SELECT *, row_number() OVER (PARTITION BY group_key, subgroup_key ORDER BY document_index) AS member_index
            FROM unnest(group_keys, subgroup_keys, document_indexes) AS m (group_key, subgroup_key, document_index)
            WHERE document_index IN (SELECT document_index FROM vectors)
        ) AS numbered WHERE member_index <= 60
        UNION ALL
        -- The baseline, in which copies of one document, such as alerts, count as a thirtieth at most.
        SELECT NULL, 0, document_index FROM (
            SELECT document_index, row_number() OVER (PARTITION BY stems ORDER BY document_index) AS copy_index, count(*) OVER () AS total
            FROM stemmed WHERE stems <> '{}'
        ) AS numbered WHERE copy_index <= 1 + total / 30
    ), sums AS (
        -- For unit vectors, the sum of all pairs' cosines is the squared norm of their sum less their number.
        SELECT group_key, sum(square) AS cosine_sum, sum(member_count * (member_count - 1)) AS ordered_pairs
        FROM (
            SELECT group_key, sum(weight) ^ 2 - sum(weight ^ 2), 0 FROM members JOIN vectors USING (document_index)
            GROUP BY group_key, subgroup_key, stem
            UNION ALL
            SELECT group_key, 0, count(*) FROM members GROUP BY group_key, subgroup_key
        ) AS parts (group_key, square, member_count)
        GROUP BY group_key HAVING max(member_count) > 1
    )
    SELECT group_key, (ordered_pairs / 2)::bigint,
        cosine_sum / ordered_pairs / (SELECT greatest(cosine_sum / ordered_pairs, 0.005) FROM sums WHERE group_key IS NULL)
    FROM sums WHERE group_key IS NOT NULL;
END;
COMMENT ON FUNCTION measure_cohesion IS
    'For each group, the mean TF-IDF cosine between documents of one subgroup, as a multiple of that between random documents.';

-- The margin allows for the noise of few pairs. Known boilerplate has a higher limit, so that it is not
-- learned and forgotten in turn, with its tickets embedded again each time.
CREATE FUNCTION is_incoherent(lift double precision, pair_count bigint, segment_hash bigint, segment_kind text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    -- A label or an opening clause is unlikely to be a symptom, so it needs less evidence.
    max_lift CONSTANT double precision := CASE WHEN segment_kind IN ('field', 'lead-in') THEN 4 ELSE 2.75 END;
BEGIN
    RETURN lift + 5 / sqrt(pair_count)
        < max_lift + 0.75 * EXISTS (SELECT 1 FROM boilerplate WHERE hash = segment_hash AND kind = segment_kind)::int;
END $$;
COMMENT ON FUNCTION is_incoherent IS 'Whether a result of measure_cohesion() shows that a segment says nothing about its tickets.';

CREATE FUNCTION learn_problem_boilerplate(titles text[], descriptions text[], fixes text[])
RETURNS TABLE (segment_hash bigint, segment_kind text)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp SET enable_nestloop = off AS $$
DECLARE
    min_ticket_count CONSTANT integer := greatest(6, cardinality(titles) / 200);
    label_pattern CONSTANT text := '(?n)^[-*# ]*[A-Z\u00c0-\u0170][^:]*: ';
    min_form_fields CONSTANT integer := 3;
    -- Lines of code and logs are never boilerplate.
    code_pattern CONSTANT text := '[{}=<]|\w\(|;\s*$|^\s|^[a-z]\w* ?:|^at \S+$|\[[A-Z]{4,5} ?\]';
    -- Longer values are prose, which describes the problem.
    max_field_words CONSTANT double precision := 3.5;
    -- A lead-in with fewer continuations is part of one sentence.
    min_continuations CONSTANT integer := 4;
    -- A sentence that is all that more of its tickets have left is their problem.
    max_sole_fraction CONSTANT double precision := 0.15;
BEGIN
    RETURN QUERY
    WITH segments AS MATERIALIZED (
        SELECT ticket_index::int, is_title, s.*,
            is_form AND s.sentence_index = 1 AND s.lead_in COLLATE "C" ~ label_pattern AS is_form_line
        FROM (
            SELECT ticket_index, is_title, remove_wrapping(plain_text) AS unwrapped,
                NOT is_title AND regexp_count(plain_text COLLATE "C", label_pattern) >= min_form_fields AS is_form
            FROM unnest(titles, descriptions) WITH ORDINALITY AS t (title, description, ticket_index),
                LATERAL (VALUES (t.title, true), (t.description, false)) AS f (content, is_title),
                left(to_plain_text(f.content), get_cleaning_limit()) AS plain_text
            OFFSET 0
        ) AS texts, split_segments(unwrapped) AS s
    ), occurrences AS MATERIALIZED (
        SELECT DISTINCT ON (1, 2, 3) v.kind, v.hash, s.ticket_index, s.sentence_hash,
            cardinality(string_to_array(rtrim(substr(s.sentence, length(s.lead_in) + 1)), ' ')) AS value_words
        FROM segments AS s, LATERAL (VALUES
            ('sentence', CASE WHEN s.is_form_line OR (s.lead_in IS NULL OR right(s.lead_in, 2) <> ': ' OR length(s.sentence) > 40)
                AND s.sentence COLLATE "C" ~ '[A-Za-z]{2}' THEN s.sentence_hash END),
            ('lead-in', CASE WHEN s.is_form_line OR s.lead_in LIKE '% % % %' THEN s.lead_in_hash END),
            ('field', CASE WHEN s.is_form_line AND is_field_label(s.lead_in) THEN s.lead_in_hash END)
        ) AS v (kind, hash)
        WHERE v.hash IS NOT NULL AND s.sentence COLLATE "C" !~ code_pattern ORDER BY 1, 2, 3, 4
    ), frequent AS MATERIALIZED (
        SELECT kind, hash, row_number() OVER () AS group_key FROM occurrences GROUP BY kind, hash
        HAVING count(*) >= min_ticket_count AND CASE kind
            WHEN 'field' THEN avg(value_words) < max_field_words
            WHEN 'lead-in' THEN count(DISTINCT sentence_hash) >= min_continuations
            ELSE true
        END
    ), evidence AS (
        -- What a ticket is about apart from its frequent segments: its fix, and its title if that is rare.
        SELECT array_agg(concat(fix, ' ' || title) ORDER BY ticket_index) AS documents
        FROM unnest(fixes) WITH ORDINALITY AS f (fix, ticket_index) LEFT JOIN (
            SELECT ticket_index, string_agg(substr(sentence, coalesce(length(lead_in), 0) + 1), '' ORDER BY sentence_index) AS title
            FROM segments WHERE is_title AND sentence_hash NOT IN (SELECT hash FROM frequent WHERE kind = 'sentence')
            GROUP BY ticket_index
        ) AS rare_titles USING (ticket_index)
    ), members AS (
        -- A field is informative if the tickets with the same value are alike.
        SELECT array_agg(group_key) AS group_keys, array_agg(ticket_index) AS ticket_indexes,
            array_agg(CASE kind WHEN 'field' THEN sentence_hash ELSE 0 END) AS subgroup_keys
        FROM occurrences JOIN frequent USING (kind, hash)
    ), incoherent AS MATERIALIZED (
        SELECT kind, hash FROM frequent
        JOIN (SELECT c.* FROM members, evidence, measure_cohesion(documents, group_keys, subgroup_keys, ticket_indexes) AS c) AS c USING (group_key)
        WHERE is_incoherent(lift, pair_count, hash, kind)
    ), tickets_with_remainder AS MATERIALIZED (
        SELECT DISTINCT ticket_index FROM segments
        WHERE sentence_hash NOT IN (SELECT hash FROM incoherent WHERE kind = 'sentence')
            AND coalesce(lead_in_hash NOT IN (SELECT hash FROM incoherent WHERE kind = 'field'), true)
    )
    SELECT hash, kind FROM incoherent JOIN occurrences USING (kind, hash) LEFT JOIN tickets_with_remainder AS r USING (ticket_index)
    GROUP BY hash, kind HAVING avg((r.ticket_index IS NULL)::int) <= max_sole_fraction;
END $$;
COMMENT ON FUNCTION learn_problem_boilerplate IS 'The sentences, lead-ins and form fields that are boilerplate in a sample of tickets.';

CREATE FUNCTION learn_closing_notes(titles text[], descriptions text[], categories text[], fixes text[]) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    min_ticket_count CONSTANT integer := greatest(5, cardinality(titles) / 200);
    note_hashes bigint[];
    ticket_indexes integer[];
    problems text[];
BEGIN
    SELECT array_agg(note_hash), array_agg(ticket_index) INTO note_hashes, ticket_indexes
    FROM (
        SELECT *, count(*) OVER (PARTITION BY note_hash) AS ticket_count FROM (
            SELECT DISTINCT hash_segment(sentence, true) AS note_hash, ticket_index
            FROM unnest(fixes) WITH ORDINALITY AS f (fix, ticket_index), string_to_table(fix, E'\n') AS sentence
            -- A link or an action such as a restart is a fix, however many problems it closes.
            WHERE strpos(sentence, '://') = 0 AND 0 < ALL (extract_stems(sentence, 8))
        ) AS notes
    ) AS counted WHERE ticket_count >= min_ticket_count;
    IF note_hashes IS NULL THEN
        RETURN;
    END IF;
    problems := ARRAY(
        SELECT concat(t.category, ' ', p.title, ' ', p.description)
        FROM unnest(titles, descriptions, categories) WITH ORDINALITY AS t (title, description, category, ticket_index),
            extract_problem(t.title, left(t.description, 1500)) AS p
        ORDER BY ticket_index
    );
    RETURN QUERY
    SELECT group_key
    FROM measure_cohesion(problems, note_hashes, array_fill(0::bigint, ARRAY[cardinality(note_hashes)]), ticket_indexes)
    WHERE is_incoherent(lift, pair_count, group_key, 'closing note');
END $$;
COMMENT ON FUNCTION learn_closing_notes IS 'The hashes of the sentences of resolutions that close unrelated problems in a sample of tickets.';

CREATE FUNCTION replace_boilerplate(kinds text[], new_hashes bigint[], new_kinds text[]) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
BEGIN
    DELETE FROM boilerplate WHERE kind = ANY (kinds);
    INSERT INTO boilerplate SELECT * FROM unnest(new_hashes, new_kinds);
END $$;
REVOKE EXECUTE ON FUNCTION replace_boilerplate FROM PUBLIC;
COMMENT ON FUNCTION replace_boilerplate IS 'Replaces the rows of boilerplate that have one of kinds.';

-- With a power of two, the sample changes little as the collection grows.
CREATE FUNCTION get_sampling_interval(collection_size bigint) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 2 ^ ceil(log(2, greatest(collection_size / 2000.0, 1)));
COMMENT ON FUNCTION get_sampling_interval IS 'Boilerplate is learned from one in this many tickets, which gives about 2,000 at most.';

CREATE FUNCTION get_boilerplate_sample(sampling_interval integer, pending_rows json) RETURNS SETOF tickets
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    pending CONSTANT tickets[] := ARRAY(
        SELECT t FROM json_populate_recordset(NULL::tickets, pending_rows) AS t WHERE hashtext(id) % sampling_interval = 0
    );
    pending_ids CONSTANT text[] := ARRAY(SELECT id FROM unnest(pending));
BEGIN
    RETURN QUERY SELECT * FROM tickets WHERE hashtext(id) % sampling_interval = 0 AND id <> ALL (pending_ids);
    RETURN QUERY SELECT * FROM unnest(pending);
END $$;
COMMENT ON FUNCTION get_boilerplate_sample IS 'One in every sampling_interval of the tickets, as they will be once pending_rows are saved.';

CREATE FUNCTION refresh_boilerplate(collection_size bigint, pending_rows json DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    max_markup_length CONSTANT integer := 50000;
    sample record;
    hashes bigint[];
    kinds text[];
    fixes text[];
    new_checksum bigint;
BEGIN
    SELECT array_agg(left(title, max_markup_length)) AS titles, array_agg(left(description, max_markup_length)) AS descriptions,
        array_agg(category) AS categories, array_agg(left(resolution, max_markup_length)) AS resolutions
    INTO sample
    FROM (SELECT * FROM get_boilerplate_sample(get_sampling_interval(collection_size), pending_rows) ORDER BY hashtextextended(id, 1)) AS t;
    new_checksum := hash_record_extended(sample, 0);
    IF new_checksum # compute_boilerplate_checksum() = (SELECT sample_checksum FROM collection) THEN
        RETURN;
    END IF;
    fixes := ARRAY(SELECT array_to_string(extract_fix_sentences(resolution), E'\n') FROM unnest(sample.resolutions) AS resolution);
    SELECT array_agg(segment_hash), array_agg(segment_kind) INTO hashes, kinds
    FROM learn_problem_boilerplate(sample.titles, sample.descriptions, fixes);
    PERFORM replace_boilerplate('{sentence,lead-in,field}', hashes, kinds);
    hashes := ARRAY(SELECT learn_closing_notes(sample.titles, sample.descriptions, sample.categories, fixes));
    PERFORM replace_boilerplate('{closing note}', hashes, array_fill('closing note'::text, ARRAY[cardinality(hashes)]));
    new_checksum := new_checksum # compute_boilerplate_checksum();
    UPDATE collection SET sample_checksum = new_checksum;
    PERFORM schedule_reindex();
END $$;
REVOKE EXECUTE ON FUNCTION refresh_boilerplate FROM PUBLIC;
COMMENT ON FUNCTION refresh_boilerplate IS 'Rebuilds the table boilerplate from a sample of the stored tickets and of pending_rows, unless that sample is unchanged.';

-- A bulk write learns its boilerplate first, from the sample that the next refresh will take. Its tickets are then
-- indexed and embedded once, and that refresh has nothing to learn.
CREATE FUNCTION sample_pending_tickets(pending_ids text[], pending_count integer) RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ticketsearch, pg_temp AS $$
DECLARE
    stored_count CONSTANT bigint := (SELECT ticket_count FROM collection);
    sampling_interval CONSTANT integer := get_sampling_interval(stored_count + pending_count);
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    RETURN ARRAY(SELECT id FROM unnest(pending_ids) AS id WHERE pending_count > stored_count / 2 AND hashtext(id) % sampling_interval = 0);
END $$;
COMMENT ON FUNCTION sample_pending_tickets IS
    'Those of pending_ids that learn_from_pending_tickets() needs; none unless pending_count tickets enlarge the collection by half.';

CREATE FUNCTION learn_from_pending_tickets(pending_rows json, pending_count integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = ticketsearch, pg_temp SET jit = off AS $$
DECLARE
    stored_count CONSTANT bigint := (SELECT ticket_count FROM collection);
    pending_ids CONSTANT text[] := ARRAY(SELECT id FROM json_to_recordset(pending_rows) AS r (id text));
BEGIN
    PERFORM check_privilege('tickets', 'INSERT');
    IF pending_count > stored_count / 2 AND (SELECT count(*) FROM tickets WHERE id = ANY (pending_ids)) < cardinality(pending_ids) / 2
        AND current_setting('transaction_isolation') = 'read committed' AND pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
        PERFORM refresh_boilerplate(stored_count + pending_count, pending_rows);
        IF NOT EXISTS (SELECT 1 FROM keywords) THEN
            UPDATE collection SET reindex_after = NULL;
        END IF;
    END IF;
END $$;
COMMENT ON FUNCTION learn_from_pending_tickets IS
    'Learns boilerplate ahead of a write of pending_count mostly new tickets. pending_rows are those that sample_pending_tickets() selects.';

-- The table has only hashes, so this reads the text from the tickets that the caller may see.
CREATE FUNCTION list_boilerplate() RETURNS TABLE (kind text, content text, ticket_count bigint)
LANGUAGE plpgsql STABLE SET search_path = ticketsearch, pg_temp AS $$
#variable_conflict use_column
DECLARE
    max_sample_size CONSTANT integer := 3000;
BEGIN
    RETURN QUERY
    WITH sample AS MATERIALIZED (
        SELECT id, resolution, to_plain_text(title) AS title,
            left(to_plain_text(description), get_cleaning_limit()) AS description
        FROM (SELECT * FROM tickets ORDER BY hashtextextended(id, 1) LIMIT max_sample_size) AS t
    ), texts AS MATERIALIZED (
        SELECT id, original, remove_wrapping(original) AS unwrapped FROM sample, unnest(ARRAY[title, description]) AS original
    ), found AS (
        SELECT id, v.kind, v.content FROM texts, split_segments(unwrapped) AS s, LATERAL (
            VALUES ('sentence', sentence_hash, sentence), ('lead-in', lead_in_hash, lead_in), ('field', lead_in_hash, lead_in)
        ) AS v (kind, hash, content)
        WHERE (v.hash, v.kind) IN (SELECT hash, kind FROM boilerplate)
            AND (v.kind = 'field' OR (s.lead_in_hash, 'field') NOT IN (SELECT hash, kind FROM boilerplate) OR s.lead_in IS NULL)
        UNION ALL
        SELECT id, 'closing note', resolution FROM sample WHERE resolution ~ '\S' AND compute_fix_stems(resolution) IS NULL
        UNION ALL
        SELECT id, 'rule', sentence FROM texts, split_segments(original)
        WHERE original <> unwrapped AND strpos(unwrapped, rtrim(sentence)) = 0
            AND (length(clean_sentence(sentence)) IN (0, length(sentence))) AND strpos(unwrapped, right(rtrim(sentence, '. '), 12)) = 0
    )
    (
        SELECT kind, left(btrim(content), 300), count(DISTINCT id) FROM found GROUP BY 1, 2
        HAVING kind NOT IN ('rule', 'closing note') OR count(DISTINCT id) > 1
    )
    UNION ALL
    SELECT 'pattern', pattern, (SELECT count(DISTINCT id) FROM texts WHERE regexp_like(original, pattern, 'in')) FROM boilerplate_patterns
    ORDER BY 3 DESC, 1, 2;
END $$;
COMMENT ON FUNCTION list_boilerplate IS 'What searches leave out, by kind, with the number of tickets that have it among at most 3,000.';
