-- Generated from migrations/schema by `python -m migrations.generate`. Do not edit.

COMMENT ON TABLE tickets IS 'Helpdesk tickets. Write them in any way: a trigger keeps keywords and embeddings in step.';

COMMENT ON COLUMN tickets.attributes IS 'Everything else, as a JSON object; searches can filter by it.';

COMMENT ON TABLE models IS 'Embedding models. Searches use the active one; every one is kept up to date.';

COMMENT ON COLUMN models.sampled IS 'How many vectors the model had when it was calibrated, counted up to 2,000.';

COMMENT ON COLUMN models.spread IS 'Standard deviation of the cosine between unrelated tickets.';

COMMENT ON COLUMN models.typical_cosine IS 'Mean cosine between unrelated tickets.';

COMMENT ON COLUMN models.language_middle IS 'The point on that axis half way between them.';

COMMENT ON TABLE embeddings IS 'One row for each ticket and model. A row without a vector is in the queue.';

COMMENT ON COLUMN embeddings.embedding IS 'Of length 1. Cleared as soon as the title or description changes.';

COMMENT ON COLUMN embeddings.digest IS 'text_digest() of the title and description that the row stands for.';

COMMENT ON COLUMN embeddings.due_at IS 'When a worker may next take the row. Null once done or set aside.';

COMMENT ON COLUMN keywords.terms IS 'What the index holds: the terms, negated unless they weigh over 0.4, and the category.';

COMMENT ON COLUMN keywords.hungarian IS 'False for English, and null where the text does not tell.';

COMMENT ON TABLE term_statistics IS 'How many tickets hold each term, where two or more do. Shared by all readers; may lag.';

COMMENT ON COLUMN term_statistics.heavy IS 'In how many of them it weighs over 0.4.';

COMMENT ON TABLE spellings IS 'The commonest accents of word beginnings, by hash; holds no letters. Shared by all readers.';

COMMENT ON TABLE ranking IS 'One row: the weights of hybrid search, and how widely HNSW searches.';

COMMENT ON COLUMN ranking.ef_search IS 'If null, it grows with the collection: 40 at least, 70 at 100,000 tickets, 150 at a million.';

COMMENT ON TABLE queries IS 'Questions whose hits are labelled. One taken from a ticket is deleted with it.';

COMMENT ON TABLE labels IS 'Whether a ticket helps with a query. A null relevance waits to be judged.';

COMMENT ON TABLE import_mappings IS 'Import options, remembered for files with the same headers.';

CREATE FUNCTION decode_entities(html text) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN (
    SELECT normalize(string_agg(
        CASE
            WHEN code BETWEEN 1 AND 55295 OR code BETWEEN 57344 AND 1114111 THEN chr(code)
            ELSE coalesce(
                '{"amp": "&", "lt": "<", "gt": ">", "quot": "\"", "apos": "''", "szlig": "ss"}'::jsonb ->> part[1],
                left(part[1], 1) || ('{"acute": "\u0301", "uml": "\u0308", "dblac": "\u030b", "grave": "\u0300",
                    "circ": "\u0302", "tilde": "\u0303", "cedil": "\u0327"}'::jsonb ->> substr(part[1], 2)),
                part[2], ' ')
        END, '' ORDER BY place))
    FROM regexp_matches(html COLLATE "C", '&(#?[0-9A-Za-z]{2,8});|([^&]+|&)', 'g') WITH ORDINALITY AS parts (part, place),
    LATERAL (
        SELECT CASE
            WHEN part[1] ~ '^#[0-9]+$' THEN substr(part[1], 2)::int
            WHEN part[1] ~* '^#x[0-9a-f]+$' THEN ('x' || lpad(substr(part[1], 3), 8, '0'))::bit(32)::int
        END
    ) AS entity (code)
);

CREATE FUNCTION plain(marked text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    result text COLLATE "C" := marked;
    -- With a comma it is a log's {code: 500, message: ...}. A counted repetition would be slow.
    wiki CONSTANT text := '\{(?:html|code|noformat|quote|panel|color)(?::[^{}\n,]*)?\}|(?:^|\n)h[1-6]\.(?= )';
BEGIN
    IF strpos(result, '<') > 0 AND result ~* '</(?:p|div|span|a|b|i|strong|em|li|td|font|pre|body|html|h[1-6])>|<br ?/?>' THEN
        result := regexp_replace(result, '<(?:style|script)(?:\s[^<>]*)?>(?:[^<]|<!--)*', '', 'gi');
        result := regexp_replace(result, '<(?:br|/p|/div|/li|/tr|/h[1-6])(?:\s[^<>]*)?/?>', E'\n', 'gi');
        result := regexp_replace(result, '</?(?:b|i|u|em|strong|span|font)(?:\s[^<>]*)?>', '', 'gi');
        result := regexp_replace(result, '</?[a-z][a-z0-9:]*(?:\s[^<>]*)?/?>|<[!?][^<>]*>', ' ', 'gi');
        IF strpos(result, '&') > 0 THEN
            result := ticketsearch.decode_entities(result);
        END IF;
    ELSIF result !~ wiki THEN
        RETURN result;
    END IF;
    result := regexp_replace(result, wiki, E'\n', 'g');
    result := btrim(regexp_replace(regexp_replace(result, '\s+\n\s*|\n\s+', E'\n', 'g'), '[ \t]{2,}', ' ', 'g'), E' \n');
    RETURN coalesce(nullif(result, ''), marked);
END $$;

COMMENT ON FUNCTION plain IS 'The text without HTML and wiki markup, where those are clearly present.';

CREATE FUNCTION embedded_text(title text, description text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN left(array_to_string(ARRAY[nullif(plain(title), ''), nullif(plain(description), '')], E'\n'), 20000);

COMMENT ON FUNCTION embedded_text IS 'What the model is given for a ticket.';

CREATE FUNCTION text_digest(title text, description text) RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
RETURN substr(sha256(convert_to(concat_ws(E'\n', nullif(title, ''), nullif(description, '')), 'UTF8')), 1, 8);

COMMENT ON FUNCTION text_digest IS 'Changes whenever a ticket needs a new vector.';

CREATE FUNCTION is_hungarian(beginning text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    words text COLLATE "C" := beginning;
    accented double precision := CASE WHEN octet_length(words) > length(words)
        THEN regexp_count(words, '[\u00c0-\u017f\u0301\u0308\u030b]')::float8 / length(words) END;
BEGIN
    RETURN CASE
        WHEN accented >= 0.06 OR words ~* '(?:^| )(?:nem|hogy|nincs|tudok|tudom|kell|egy|vagy|hiba|csak|mert|megy)[ .,!?]' THEN true
        WHEN words ~* '(?:^| )(?:the|and|to|of|in|on|for|with|not|when|my|from|after|you|cannot) ' THEN false
        WHEN accented >= 0.02 THEN true
    END;
END $$;

CREATE OR REPLACE FUNCTION restore_accents(query text) RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF query COLLATE "C" ~ '[\u00c0-\u024f\u0300-\u036f]' OR NOT EXISTS (SELECT FROM ticketsearch.spellings)
        OR ticketsearch.is_hungarian(left(query, 300) || ' ') IS FALSE THEN
        RETURN (query);
    END IF;
    RETURN coalesce((
        SELECT normalize(string_agg(coalesce(spelled.word, part[1], part[2]), '' ORDER BY place))
        FROM regexp_matches(left(query, 2000) COLLATE "C", '([A-Za-z]+)|([^A-Za-z]+)', 'g')
            WITH ORDINALITY AS parts (part, place)
        LEFT JOIN LATERAL (
            SELECT (
                SELECT string_agg(substr(part[1], i, 1) || replace(substr(s.accents, i, 1), '_', ''), '' ORDER BY i)
                FROM generate_series(1, length(part[1])) AS i
            )
            -- The $ marks a whole word, which counts as its own longest beginning.
            FROM generate_series(least(length(part[1]) + 1, 16), least(length(part[1]) + 1, 3), -1) AS size,
            LATERAL (
                SELECT accents FROM ticketsearch.spellings
                WHERE prefix = hashtextextended(left(lower(part[1]) || '$', size), 0) LIMIT 1
            ) AS s
            WHERE part[1] IS NOT NULL
            ORDER BY size DESC LIMIT 1
        ) AS spelled (word) ON true
    ), '') || substr(query, 2001);
END $$;

COMMENT ON FUNCTION restore_accents IS 'Gives a query typed without accents the collection''s commonest spellings.';

CREATE FUNCTION plain_query(query text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN left(plain(left(query, 200000)), 20000);

COMMENT ON FUNCTION plain_query IS 'The part of a query that is searched for, without markup.';

CREATE FUNCTION unaccented(original text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(original) = length(original) THEN
        RETURN original;
    END IF;
    RETURN regexp_replace(normalize(original, NFKD) COLLATE "C", '[\u0300-\u036f\u00ad]+', '', 'g');
END $$;

CREATE FUNCTION words(original text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_split_to_array(
    original COLLATE "C", '[^0-9A-Za-z\u00ad\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\u3040-\ud7ff\ufb00-\ufb06]+'
);

CREATE FUNCTION term_of(form text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashtext(form COLLATE "C") & 536870911) + 1;

CREATE FUNCTION category_term(category text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN term_of(category) + 536870912;

CREATE FUNCTION lowercase_terms(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN length(word) <= 4 OR word COLLATE "C" ~ '[0-9]' THEN ARRAY[term_of(word)]
    ELSE ARRAY[term_of(left(word, 8)), -term_of(left(word, 4))]
END;

CREATE FUNCTION unusual_terms(word text) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    part text;
    terms integer[];
BEGIN
    IF octet_length(word) > length(word) THEN
        RETURN ticketsearch.lowercase_terms(lower(lower(word COLLATE "C") COLLATE "default"));
    END IF;
    FOREACH part IN ARRAY string_to_array(
        lower(word || ' ' || regexp_replace(word COLLATE "C", '([a-z])([A-Z])', '\1 \2', 'g')), ' '
    ) LOOP
        terms := terms || ticketsearch.lowercase_terms(part);
    END LOOP;
    RETURN terms;
END $$;

CREATE FUNCTION word_terms(word text) RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN word = '' THEN '{}'
    WHEN octet_length(word) > length(word) OR (word <> lower(word COLLATE "C") AND word COLLATE "C" ~ '[a-z][A-Z]')
        THEN unusual_terms(word)
    ELSE lowercase_terms(lower(word COLLATE "C"))
END;

CREATE FUNCTION term_counts(title text, description text, resolution text)
RETURNS TABLE (term integer, count double precision, whole boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 100
BEGIN ATOMIC
    SELECT abs(term), sum(count), bool_or(term > 0)
    FROM (
        SELECT unnest(word_terms(word COLLATE "C")), sum(count) FROM (
            SELECT unnest(words(unaccented(title))), 5::float8
            UNION ALL
            SELECT word, 0.5::float8 + 60 / (39 + place)::float8
            FROM unnest(words(unaccented(description))) WITH ORDINALITY AS body (word, place)
            UNION ALL
            SELECT unnest(words(unaccented(resolution))), 0.5::float8
        ) AS placed (word, count)
        GROUP BY word COLLATE "C"
    ) AS counted (term, count)
    GROUP BY 1;
END;

CREATE FUNCTION ticket_terms(
    title text, description text, resolution text, OUT terms integer[], OUT weights sparsevec, OUT hungarian boolean
) LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    counts double precision[];
    beginning text;
    damping double precision;
BEGIN
    title := plain(title);
    description := plain(description);
    resolution := plain(resolution);
    beginning := left(coalesce(title, '') || ' ' || left(coalesce(description, ''), 300), 300) || ' ';
    hungarian := is_hungarian(beginning);
    SELECT array_agg(term), array_agg(count), 2 * (0.1 + 0.9 * sum(count) / 200)
    INTO terms, counts, damping
    FROM term_counts(title, description, resolution);
    IF cardinality(terms) > 16000 THEN  -- all that a sparsevec holds
        SELECT array_agg(term), array_agg(count) INTO terms, counts
        FROM (SELECT * FROM unnest(terms, counts) AS t (term, count) ORDER BY count DESC, term LIMIT 16000) AS kept;
    END IF;
    SELECT concat('{', string_agg(concat(term, ':', (count / (count + damping))::real), ','), '}/536870912'),
        coalesce(array_agg(CASE WHEN count / (count + damping) > 0.4 THEN term ELSE -term END), '{}')
    INTO weights, terms
    FROM (SELECT unnest(terms), unnest(counts)) AS t (term, count);
END $$;

CREATE FUNCTION query_terms(query text, total bigint)
RETURNS TABLE (term integer, weight double precision, tickets integer, heavy integer, whole boolean)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 30
BEGIN ATOMIC
    SELECT term, weight / sum(weight) OVER (), tickets, heavy, whole
    FROM (
        SELECT c.term, c.whole, f.tickets, f.heavy,
            c.count / (c.count + 8) * ln((greatest(total, f.tickets) + 1) / (f.tickets + 0.5::float8))
        FROM term_counts(split_part(query, E'\n', 1), substr(query, length(split_part(query, E'\n', 1)) + 2), NULL) AS c,
        LATERAL (
            SELECT greatest(max(s.tickets), 1), greatest(max(s.heavy), 1) FROM term_statistics AS s WHERE s.term = c.term
        ) AS f (tickets, heavy)
    ) AS weighed (term, whole, tickets, heavy, weight);
END;

CREATE FUNCTION matching_words(query text, passages text[]) RETURNS TABLE (passage integer, word text)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    total bigint := (SELECT tickets FROM collection);
    -- Words that a third of all tickets hold explain nothing.
    wanted integer[] := ARRAY(
        SELECT term FROM query_terms(plain_query(query), total) WHERE tickets <= greatest(total / 3, 5)
    );
BEGIN
    RETURN QUERY
    SELECT place::int, written COLLATE "default"
    FROM (
        SELECT p.place, w.written, min(w.seen) AS seen
        FROM unnest(passages) WITH ORDINALITY AS p (content, place),
            unnest(words(left(p.content, 20000))) WITH ORDINALITY AS w (written, seen)
        WHERE length(w.written) > 2 OR w.written ~ '[0-9A-Z]{2}'
        GROUP BY 1, 2
    ) AS distinct_words,
    unaccented(written) AS folded
    WHERE EXISTS (SELECT FROM unnest(word_terms(folded)) AS term WHERE abs(term) = ANY (wanted))
    ORDER BY place, seen;
END $$;

COMMENT ON FUNCTION matching_words IS 'The words of each passage, as written there, that keyword search matches with the query.';

CREATE FUNCTION enqueue(ticket text, model integer, new_status text, new_category text, created timestamptz, new_digest bytea)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ticketsearch.embeddings AS e (ticket_id, model_id, status, category, created_at, digest, queued_at, due_at)
    VALUES (ticket, model, new_status, new_category, created, new_digest, now(), now())
    ON CONFLICT (ticket_id, model_id) DO UPDATE SET
        status = excluded.status,
        category = excluded.category,
        created_at = excluded.created_at,
        digest = excluded.digest,
        embedding = CASE WHEN e.digest = excluded.digest THEN e.embedding END,
        queued_at = CASE WHEN e.digest = excluded.digest THEN e.queued_at ELSE excluded.queued_at END,
        due_at = CASE WHEN e.digest = excluded.digest THEN e.due_at ELSE excluded.due_at END,
        attempts = CASE WHEN e.digest = excluded.digest THEN e.attempts END,
        error = CASE WHEN e.digest = excluded.digest THEN e.error END
    WHERE (e.status, e.category, e.created_at, e.digest)
        IS DISTINCT FROM (excluded.status, excluded.category, excluded.created_at, excluded.digest);
END $$;

CREATE OR REPLACE FUNCTION delete_queries_from(ids text[]) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    taken text[] := ARRAY(SELECT id FROM queries WHERE ticket_id = ANY (ids));
BEGIN
    IF taken <> '{}' THEN
        DELETE FROM labels WHERE query_id = ANY (taken);  -- on Citus no foreign key does this
        DELETE FROM queries WHERE id = ANY (taken);
    END IF;
END $$;

CREATE FUNCTION follow_ticket() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    ticket text := coalesce(NEW.id, OLD.id);
    new_status text := NEW.status;
    new_category text := NEW.category;
    created timestamptz := NEW.created_at;
    new_terms integer[];
    new_weights sparsevec;
    new_hungarian boolean;
    new_digest bytea := text_digest(NEW.title, NEW.description);
    model integer;
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM delete_queries_from(ARRAY[ticket]);  -- the other tables cascade
        RETURN NULL;
    END IF;

    IF NEW.id <> OLD.id THEN  -- Citus refuses ON UPDATE CASCADE
        UPDATE keywords SET ticket_id = NEW.id WHERE ticket_id = OLD.id;
        UPDATE embeddings SET ticket_id = NEW.id WHERE ticket_id = OLD.id;
        UPDATE labels SET ticket_id = NEW.id WHERE ticket_id = OLD.id;
        UPDATE queries SET ticket_id = NEW.id WHERE ticket_id = OLD.id;
    END IF;

    IF (NEW.title, NEW.description, NEW.resolution, new_category)
        IS DISTINCT FROM (OLD.title, OLD.description, OLD.resolution, OLD.category) THEN
        SELECT * INTO new_terms, new_weights, new_hungarian FROM ticket_terms(NEW.title, NEW.description, NEW.resolution);
        new_terms := array_remove(new_terms || category_term(new_category), NULL);
    END IF;
    IF TG_OP = 'INSERT' THEN
        INSERT INTO keywords VALUES (ticket, new_status, new_category, created, new_weights, new_terms, new_hungarian);
    ELSIF new_terms IS NOT NULL OR (new_status, created) IS DISTINCT FROM (OLD.status, OLD.created_at) THEN
        UPDATE keywords SET status = new_status, category = new_category, created_at = created,
            weights = coalesce(new_weights, weights), terms = coalesce(new_terms, terms),
            hungarian = CASE WHEN new_terms IS NULL THEN hungarian ELSE new_hungarian END
        WHERE ticket_id = ticket;
    END IF;

    FOR model IN SELECT id FROM models ORDER BY id LOOP
        IF TG_OP = 'INSERT' THEN  -- no row can be in the way, so a plain insert will do
            INSERT INTO embeddings (ticket_id, model_id, status, category, created_at, digest, queued_at, due_at)
            VALUES (ticket, model, new_status, new_category, created, new_digest, now(), now());
        ELSE
            PERFORM enqueue(ticket, model, new_status, new_category, created, new_digest);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION follow_ticket FROM PUBLIC;

CREATE TRIGGER "Follow ticket" AFTER INSERT OR UPDATE OR DELETE ON tickets
FOR EACH ROW EXECUTE FUNCTION follow_ticket();

CREATE FUNCTION require_right(guarded text, privilege text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT has_table_privilege(coalesce(nullif(current_setting('role'), 'none'), session_user), guarded, privilege) THEN
        RAISE 'permission denied: this needs % on %', privilege, guarded USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

CREATE FUNCTION start_model(model_name text, size integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM require_right('tickets', 'INSERT');
    UPDATE models SET dimensions = size WHERE name = model_name AND dimensions IS NULL;
    IF EXISTS (SELECT 1 FROM models WHERE name = model_name) THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.model'));
    IF NOT EXISTS (SELECT 1 FROM embeddings WHERE embedding IS NOT NULL) THEN
        UPDATE models SET name = model_name, dimensions = size WHERE id = 1;
    END IF;
END $$;

CREATE FUNCTION store_vectors(model_name text, ids text[], vectors real[], digests bytea[] DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off SET jit = off AS $$
DECLARE
    model integer;
    numbers real[];
    fresh vector;
    ticket text;
    expected bytea;
    place integer := 0;
    stored integer := 0;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('ticketsearch.model'));
    SELECT id INTO model FROM models WHERE name = model_name AND dimensions = array_length(vectors, 2);
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    FOREACH numbers SLICE 1 IN ARRAY vectors LOOP
        place := place + 1;
        ticket := ids[place];
        fresh := numbers;
        IF digests IS NOT NULL THEN
            expected := digests[place];
            PERFORM FROM embeddings WHERE ticket_id = ticket AND model_id = model AND digest = expected
            FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
        END IF;
        UPDATE embeddings SET embedding = fresh, queued_at = NULL, due_at = NULL, attempts = NULL, error = NULL
        WHERE ticket_id = ticket AND model_id = model AND embedding IS DISTINCT FROM fresh;
        stored := stored + FOUND::int;
    END LOOP;
    RETURN stored;
END $$;

CREATE FUNCTION save_tickets(
    given json, model_name text DEFAULT NULL, ids text[] DEFAULT NULL, vectors real[] DEFAULT NULL,
    OUT written integer, OUT embedded integer
) LANGUAGE plpgsql AS $$
BEGIN
    WITH changed AS (INSERT INTO ticketsearch.tickets AS t
        (id, title, description, resolution, status, category, created_at, resolved_at, attributes)
    SELECT * FROM json_to_recordset(given) AS g (
        id text, title text, description text, resolution text, status text, category text,
        created_at timestamptz, resolved_at timestamptz, attributes jsonb
    )
    ON CONFLICT (id) DO UPDATE SET
        title = excluded.title, description = excluded.description, resolution = excluded.resolution,
        status = excluded.status, category = excluded.category, created_at = excluded.created_at,
        resolved_at = excluded.resolved_at, attributes = excluded.attributes
    WHERE (t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at, t.attributes)
        IS DISTINCT FROM (excluded.title, excluded.description, excluded.resolution, excluded.status,
            excluded.category, excluded.created_at, excluded.resolved_at, excluded.attributes)
    RETURNING t.id)
    SELECT count(*) INTO written FROM changed;  -- on Citus, ROW_COUNT would count the unchanged too
    embedded := CASE WHEN vectors IS NULL THEN 0 ELSE ticketsearch.store_vectors(model_name, ids, vectors) END;
END $$;

COMMENT ON VIEW queue IS 'Tickets that wait for a vector, and those set aside after failing too often.';

CREATE FUNCTION claim(model integer, most integer, lease interval, max_attempts integer)
RETURNS TABLE (id text, digest bytea, attempt integer, content text)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    ticket text;
    tried integer;
    claimed text[] := '{}';
    moment timestamptz := clock_timestamp();
    leased_until timestamptz := moment + lease;
BEGIN
    FOR ticket IN
        SELECT e.ticket_id FROM embeddings AS e
        WHERE e.model_id = model AND e.embedding IS NULL AND e.due_at <= moment
        ORDER BY e.due_at LIMIT most + 2000
    LOOP
        SELECT coalesce(e.attempts, 0) INTO tried FROM embeddings AS e
        WHERE e.ticket_id = ticket AND e.model_id = model AND e.embedding IS NULL AND e.due_at <= moment
        FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        IF tried >= max_attempts THEN
            UPDATE embeddings AS e SET due_at = NULL, error = coalesce(e.error, 'The worker died on every attempt.')
            WHERE e.ticket_id = ticket AND e.model_id = model;
            CONTINUE;
        END IF;
        EXIT WHEN tried > 1 AND claimed <> '{}';
        UPDATE embeddings AS e SET due_at = leased_until, attempts = tried + 1
        WHERE e.ticket_id = ticket AND e.model_id = model;
        claimed := claimed || ticket;
        EXIT WHEN tried > 1 OR cardinality(claimed) = most;
    END LOOP;
    IF claimed <> '{}' THEN
        RETURN QUERY
        SELECT t.id COLLATE "default", text_digest(t.title, t.description), e.attempts::int, embedded_text(t.title, t.description)
        FROM tickets AS t JOIN embeddings AS e ON e.ticket_id = t.id
        WHERE t.id = ANY (claimed) AND e.ticket_id = ANY (claimed) AND e.model_id = model;
    END IF;
END $$;

CREATE FUNCTION release(model integer, ticket text, expected bytea, delay interval, cause text) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    due timestamptz := clock_timestamp() + delay;
BEGIN
    PERFORM FROM embeddings WHERE ticket_id = ticket AND model_id = model AND digest = expected AND embedding IS NULL
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE embeddings SET due_at = due, error = coalesce(cause, error), attempts = attempts - (cause IS NULL)::int
        WHERE ticket_id = ticket AND model_id = model;
    END IF;
END $$;

CREATE FUNCTION scaled(original vector, factor double precision) RETURNS vector
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN original * array_fill(factor::real, ARRAY[vector_dims(original)])::vector;

CREATE FUNCTION calibrate(model integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    -- Ordering by a hash draws the same sample every time, on one server or many.
    ids text[] := ARRAY(
        SELECT ticket_id FROM embeddings WHERE model_id = model AND embedding IS NOT NULL
        ORDER BY hashtext(ticket_id), ticket_id LIMIT 2000
    );
    drawn text[] := ids[:200];
    sample vector[];
    languages boolean[];
    size integer;
    mean vector;
    hungarian_mean vector;
    english_mean vector;
    axis vector;
    middle double precision;
    typical double precision;
    deviation double precision;
BEGIN
    SELECT array_agg(embedding ORDER BY id), array_agg(hungarian ORDER BY id), count(*) INTO sample, languages, size
    FROM (
        SELECT e.ticket_id AS id, e.embedding, w.hungarian FROM embeddings AS e JOIN keywords AS w ON w.ticket_id = e.ticket_id
        WHERE e.model_id = model AND e.ticket_id = ANY (drawn) AND e.embedding IS NOT NULL LIMIT 200
    ) AS found_vectors;
    SELECT avg(1 - (a.v <=> b.v)), stddev_pop(a.v <=> b.v) INTO typical, deviation
    FROM unnest(sample) WITH ORDINALITY AS a (v, i) JOIN unnest(sample) WITH ORDINALITY AS b (v, j) ON i < j;
    -- A stray ticket or two in the other language does not make a collection mixed.
    SELECT avg(v),
        CASE WHEN count(*) FILTER (WHERE hungarian) >= 3 THEN avg(v) FILTER (WHERE hungarian) END,
        CASE WHEN count(*) FILTER (WHERE NOT hungarian) >= 3 THEN avg(v) FILTER (WHERE NOT hungarian) END
    INTO mean, hungarian_mean, english_mean
    FROM unnest(sample, languages) AS s (v, hungarian);
    axis := l2_normalize(hungarian_mean - english_mean);
    middle := -(axis <#> (hungarian_mean + english_mean)) / 2;
    -- A handful of tickets says little, so the spread starts at the default model's.
    UPDATE models SET sampled = cardinality(ids), centroid = mean, typical_cosine = typical,
        language_axis = axis, language_middle = middle,
        spread = (size * coalesce(deviation, 0.04) + 10 * 0.04) / (size + 10)
    WHERE id = model;
END $$;

CREATE FUNCTION is_strong(
    cosine double precision, keyword_match double precision,
    query_baseline double precision, typical_cosine double precision, total bigint
) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    (cosine - 0.75 * typical_cosine - 0.25 * query_baseline) / nullif(greatest(1 - typical_cosine - 1e-6, 0), 0)
        + keyword_match * 2 / 3 >= 0.15 + ln(total + 1::float8) / 60,
    -- Without a vector, or with too few to calibrate.
    keyword_match >= 0.09 + ln(total + 1::float8) / 100 OR cosine >= 0.9,
    false
);

CREATE FUNCTION count_spellings(step integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    accented text[];
    others text[];
BEGIN
    -- Tickets without accents are sampled too, so that English words stay as they are.
    SELECT (array_agg(content ORDER BY id) FILTER (WHERE content COLLATE "C" ~ '[\u00c0-\u017f]'))[:3000],
        (array_agg(content ORDER BY id) FILTER (WHERE content COLLATE "C" !~ '[\u00c0-\u017f]'))[:3000]
    INTO accented, others
    FROM (
        SELECT hashtextextended(id, 1), left(coalesce(title, '') || ' ' || coalesce(description, ''), 2000)
        FROM tickets WHERE hashtext(id) % step = 0
    ) AS sample (id, content);

    DELETE FROM spellings;
    IF coalesce(cardinality(accented), 0) * 20 <= coalesce(cardinality(others), 0) THEN
        RETURN;  -- only a stray name or two has accents
    END IF;
    WITH written AS (
        SELECT lower(normalize(word, NFD) COLLATE "C") AS word, count(*) AS times
        FROM unnest(accented || others) AS content, unnest(words(content)) AS word
        GROUP BY word
    ), marked AS (
        -- Each letter's accent, or _ for none.
        SELECT unaccented(word) || '$' AS letters, times,
            regexp_replace(regexp_replace(word, '[a-z]([\u0300-\u036f])+', '\1', 'g'), '[a-z]', '_', 'g') AS accents
        FROM written WHERE word ~ '^[a-z][a-z\u0300-\u036f]*$'
    ), commonest AS (
        SELECT DISTINCT ON (1) left(letters, size) AS beginning, rtrim(left(accents, size), '_') AS accents
        FROM marked, generate_series(least(length(letters), 3), least(length(letters), 16)) AS size
        GROUP BY 1, 2 ORDER BY 1, sum(times) DESC, 2
    )
    -- A beginning that is spelled like the one before it need not be kept.
    INSERT INTO spellings
    SELECT hashtextextended(c.beginning, 0), c.accents
    FROM commonest AS c LEFT JOIN commonest AS shorter ON shorter.beginning = left(c.beginning, -1)
    WHERE c.accents <> coalesce(shorter.accents, '')
    ON CONFLICT DO NOTHING;
END $$;
REVOKE EXECUTE ON FUNCTION count_spellings FROM PUBLIC;

CREATE OR REPLACE FUNCTION refresh_statistics(force boolean DEFAULT false) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET lock_timeout = '200ms' SET jit = off AS $$
DECLARE
    total bigint;
    stale boolean;
    step integer;
    model integer;
    sampled_before integer;
BEGIN
    PERFORM require_right('tickets', 'INSERT');
    total := (SELECT count(*) FROM keywords);
    SELECT force OR abs(total - tickets) > tickets / 10 OR counted_at < now() - interval '1 day' INTO stale FROM collection;
    IF stale THEN
        IF NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics')) THEN
            RETURN false;
        END IF;
        step := total / 100000 + 1;  -- beyond 100,000 tickets a sample tells as much
        DELETE FROM term_statistics;
        INSERT INTO term_statistics
        SELECT abs(term), count(*) * step, count(*) FILTER (WHERE term > 0) * step
        FROM (SELECT unnest(terms) FROM keywords WHERE hashtext(ticket_id) % step = 0) AS t (term)
        GROUP BY 1 HAVING count(*) > 1 ORDER BY 1;
        PERFORM count_spellings((total / 20000 + 1)::int);
        UPDATE collection SET tickets = total, counted_at = now();
    END IF;
    FOR model, sampled_before IN SELECT id, sampled FROM models ORDER BY id LOOP
        IF stale OR abs(sampled_before - (
            SELECT count(*) FROM (SELECT 1 FROM embeddings WHERE model_id = model AND embedding IS NOT NULL LIMIT 2000) AS few
        )) > sampled_before / 10 THEN
            EXIT WHEN NOT pg_try_advisory_xact_lock(hashtext('ticketsearch.statistics'));
            PERFORM calibrate(model);
        END IF;
    END LOOP;
    -- Every search reads the index's unsorted newest entries, so sort them in.
    PERFORM gin_clean_pending_list('keywords_terms');
    RETURN coalesce(stale, false);
EXCEPTION WHEN lock_not_available OR serialization_failure OR unique_violation THEN
    RETURN false;  -- another transaction got there first
END $$;

COMMENT ON FUNCTION refresh_statistics IS
    'Recounts terms, spellings and cosines if the collection changed by a tenth or a day has passed. Says whether it did.';

CREATE FUNCTION enqueue_page(model integer, after text, OUT last_id text, OUT skipped integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    ticket text;
    current boolean;
    locked record;
BEGIN
    skipped := 0;
    FOR ticket, current IN
        SELECT t.id, (e.status, e.category, e.created_at, e.digest)
            IS NOT DISTINCT FROM (t.status, t.category, t.created_at, text_digest(t.title, t.description))
        FROM tickets AS t
        LEFT JOIN (SELECT * FROM embeddings WHERE model_id = model AND ticket_id > after) AS e ON e.ticket_id = t.id
        WHERE t.id > after ORDER BY t.id LIMIT 500
    LOOP
        last_id := ticket;
        CONTINUE WHEN current;
        SELECT status, category, created_at, text_digest(title, description) AS digest INTO locked
        FROM tickets WHERE id = ticket FOR SHARE SKIP LOCKED;
        IF FOUND THEN
            PERFORM enqueue(ticket, model, locked.status, locked.category, locked.created_at, locked.digest);
        ELSE
            skipped := skipped + 1;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION remove_page(model integer, after text, OUT last_id text, OUT skipped integer)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    ticket text;
BEGIN
    skipped := 0;
    IF EXISTS (SELECT 1 FROM models WHERE id = model) THEN
        RAISE 'The model is still in use' USING ERRCODE = 'TS002';
    END IF;
    FOR ticket IN
        SELECT ticket_id FROM embeddings WHERE model_id = model AND ticket_id > after ORDER BY ticket_id LIMIT 500
    LOOP
        last_id := ticket;
        PERFORM FROM embeddings WHERE ticket_id = ticket AND model_id = model FOR UPDATE SKIP LOCKED;
        IF FOUND THEN
            DELETE FROM embeddings WHERE ticket_id = ticket AND model_id = model;
        ELSE
            skipped := skipped + 1;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION activate(model integer) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    -- The lock that refresh_statistics takes before it writes to models.
    PERFORM pg_advisory_xact_lock(hashtext('ticketsearch.statistics'));
    PERFORM calibrate(model);
    UPDATE models SET active = false WHERE active;
    UPDATE models SET active = true WHERE id = model;
    IF NOT FOUND THEN
        RAISE 'The model was dropped' USING ERRCODE = 'TS002';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION set_local(name text, value text) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    earlier text := current_setting(name);
BEGIN
    EXECUTE format('SET LOCAL %s = %L', name, value);
    RETURN earlier;
END $$;

CREATE FUNCTION indexed_form(operand text, dimensions integer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN dimensions <= 4000 THEN format('(%s::halfvec(%s))', operand, dimensions)
    ELSE format('(subvector(%s, 1, 4000)::halfvec(4000))', operand)
END;

CREATE FUNCTION graph_name(model integer, category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'optional_hnsw_' || model::text || coalesce('_' || to_hex(hashtextextended(category, 0)), '');

CREATE FUNCTION graph_condition(category text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 'hashtextextended(category, 0) = ''' || hashtextextended(category, 0)::text || '''::bigint';

CREATE FUNCTION has_graph(model integer, category text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    graph oid := to_regclass('ticketsearch.' || ticketsearch.graph_name(model, category));
BEGIN
    RETURN graph IS NOT NULL AND EXISTS (SELECT FROM pg_catalog.pg_index WHERE indexrelid = graph AND indisvalid);
END $$;

CREATE FUNCTION count_matching(model integer, filter text, most bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    matching bigint;
BEGIN
    EXECUTE format(
        'SELECT count(*) FROM (SELECT 1 FROM embeddings AS c WHERE model_id = %s AND %s LIMIT %s) AS counted', model, filter, most
    ) INTO matching;
    RETURN matching;
END $$;

CREATE FUNCTION nearest(query vector, model integer, filter text, category text, most integer, width integer)
RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- The planner prices a cosine like one addition, and would share out only far larger scans.
SET parallel_setup_cost = 400 SET parallel_tuple_cost = 0.01 AS $$
DECLARE
    statement CONSTANT text := 'SELECT array_agg(ticket_id) FROM (SELECT ticket_id FROM embeddings AS c
        WHERE model_id = %s AND embedding IS NOT NULL AND %s %s ORDER BY %s LIMIT %s) AS best';
    in_category CONSTANT text := 'AND category = ' || quote_literal(category);
    -- Spelled so that the planner has no other index to prefer.
    in_graph CONSTANT text := CASE WHEN width IS NOT NULL AND category IS NOT NULL AND has_graph(model, category)
        THEN format('AND %s AND category IS NOT DISTINCT FROM %L', graph_condition(category), category) END;
    ids text[];
    earlier_width text;
    earlier_scan text;
BEGIN
    IF width IS NOT NULL THEN
        most := greatest(most, 20);  -- under a filter, the first few that the index meets may not be the best
        earlier_width := set_local('hnsw.ef_search', least(1000, greatest(width, most + most / 2))::text);
        earlier_scan := set_local('hnsw.iterative_scan', 'relaxed_order');
        EXECUTE format(statement, model, filter, coalesce(in_graph, in_category),
            indexed_form('embedding', vector_dims(query)) || ' <#> ' || indexed_form('$1', vector_dims(query)), most
        ) INTO ids USING query;
        earlier_width := set_local('hnsw.ef_search', earlier_width);
        earlier_scan := set_local('hnsw.iterative_scan', earlier_scan);
        -- The index gives up on narrow filters, deleted rows and heaps of equal vectors.
        IF cardinality(ids) = most THEN
            RETURN ids;
        END IF;
    END IF;
    EXECUTE format(statement, model, filter, in_category, 'embedding <=> $1, ticket_id', most) INTO ids USING query;
    RETURN coalesce(ids, '{}');
END $$;

CREATE FUNCTION scanned_matches(query sparsevec, filter text, most integer) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (
            SELECT ticket_id, weights <#> $1 AS cost FROM keywords AS c WHERE %s ORDER BY cost, ticket_id LIMIT %s
        ) AS best WHERE cost < 0', filter, most
    ) INTO ids USING query;
    RETURN coalesce(ids, '{}');
END $$;

CREATE FUNCTION holding_any(terms integer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format('terms OPERATOR(pg_catalog.&&) (SELECT %L::integer[])', coalesce(terms, '{}'));

CREATE FUNCTION indexed_matches(query sparsevec, filter text, most integer, every text, capped text, budget integer)
RETURNS text[] LANGUAGE plpgsql STABLE SET search_path FROM CURRENT
-- Without the index, each ticket's terms would be compared with the query's one by one.
SET enable_seqscan = off SET enable_indexscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    statement CONSTANT text := '(SELECT ticket_id, weights <#> $1 AS cost FROM keywords AS c WHERE %s AND %s LIMIT %s)';
    ids text[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(ticket_id) FROM (%s UNION %s ORDER BY cost, ticket_id LIMIT %s) AS best',
        format(statement, every, filter, 'ALL'), format(statement, coalesce(capped, 'false'), filter, budget), most
    ) INTO ids USING query;
    RETURN coalesce(ids, '{}');
END $$;

CREATE FUNCTION holding_several(terms integer[], sizes integer[], total bigint, tickets double precision, budget integer)
RETURNS text LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path FROM CURRENT AS $$
DECLARE
    condition text;
    expected double precision;
BEGIN
    FOR groups IN 1..coalesce(cardinality(terms), 0) LOOP
        SELECT string_agg(holding_any(members), ' AND '), tickets * exp(sum(ln(least(size::float8 / total, 1))))
        INTO condition, expected
        FROM (
            SELECT array_agg(term), sum(size) FROM unnest(terms, sizes) WITH ORDINALITY AS t (term, size, place)
            GROUP BY place % groups
        ) AS dealt (members, size);
        EXIT WHEN expected <= budget;
    END LOOP;
    RETURN condition;
END $$;

CREATE FUNCTION best_matches(
    query text, filter text, category text, most integer, fewest integer, budget integer, total bigint,
    OUT weights sparsevec, OUT ids text[]
) LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    reach double precision := 0.8 * sqrt(total::float8 * budget);  -- the index entries worth reading
    tickets_in double precision := total;
    allowed double precision;
    telling integer[];
    wider integer[];
    every integer[];
    common integer[];
    sizes integer[];
    whole_query boolean;
BEGIN
    IF category IS NOT NULL AND budget IS NOT NULL THEN
        tickets_in := coalesce((SELECT tickets FROM term_statistics WHERE term = category_term(category)), 1);
        filter := filter || ' AND ' || holding_any(ARRAY[category_term(category)]);
    END IF;
    allowed := least(budget::float8 * total / greatest(tickets_in, 1), reach);

    -- The terms that tell most for the tickets they bring are taken wherever they stand, the next
    -- where they weigh heavily, and of the rest the query's weightiest words in company.
    SELECT concat('{', string_agg(term || ':' || weight::real, ','), '}/536870912'),
        array_agg(term) FILTER (WHERE spent_heavy <= allowed) || array_agg(-term) FILTER (WHERE spent <= allowed / 2),
        array_agg(term) FILTER (WHERE spent <= allowed * 10) || array_agg(-term) FILTER (WHERE spent <= allowed * 10),
        array_agg(term) || array_agg(-term),
        array_agg(term) FILTER (WHERE is_common AND (place <= 3 OR spent_common <= reach)),
        array_agg(heavy) FILTER (WHERE is_common AND (place <= 3 OR spent_common <= reach)),
        max(spent) <= allowed / 2
    INTO weights, telling, wider, every, common, sizes, whole_query
    FROM (
        SELECT *, row_number() OVER weightiest AS place, sum(heavy) OVER weightiest AS spent_common
        FROM (
            SELECT *, sum(tickets) OVER cheapest AS spent, sum(heavy) OVER cheapest AS spent_heavy,
                whole AND sum(heavy) OVER cheapest > allowed AS is_common
            FROM query_terms(query, total) WINDOW cheapest AS (ORDER BY tickets / weight, term)
        ) AS costed
        WINDOW weightiest AS (PARTITION BY is_common ORDER BY weight DESC, term)
    ) AS placed;

    IF budget IS NULL THEN
        ids := scanned_matches(weights, filter, most);
        RETURN;
    END IF;
    IF fewest = 0 AND cardinality(common) = 1 AND sizes[1] > 20 * allowed THEN
        common := NULL;  -- a few of so many would add nothing to the nearest tickets
    END IF;
    ids := indexed_matches(
        weights, filter, most, holding_any(telling), holding_several(common, sizes, total, tickets_in, budget), budget
    );
    -- Too few: take the terms where they weigh little too, and in the end every term.
    IF cardinality(ids) < most AND NOT wider <@ coalesce(telling, '{}') THEN
        ids := ARRAY(SELECT unnest(ids) UNION SELECT unnest(indexed_matches(weights, filter, most, 'false', holding_any(wider), budget)));
    END IF;
    IF cardinality(ids) < fewest AND NOT whole_query THEN
        ids := ids || indexed_matches(weights, filter, most, 'false', holding_any(every), greatest(budget, fewest));
    END IF;
END $$;

COMMENT ON TYPE hit IS 'A ticket that search() or similar() found, and why.';

COMMENT ON COLUMN hit.score IS 'What hits are ordered by; not a probability. Hybrid: cosine + both bonuses - age_penalty.';

COMMENT ON COLUMN hit.keyword_match IS 'BM25 as a share of the best possible, from 0 to 1.';

COMMENT ON COLUMN hit.keyword_bonus IS 'What keywords add to a hybrid score.';

COMMENT ON COLUMN hit.age_penalty IS 'What age takes from a hybrid score.';

COMMENT ON COLUMN hit.strong IS 'Whether the ticket stands out, or is merely the closest there is.';

COMMENT ON COLUMN hit.language_bonus IS 'What a ticket in the other language gets for the keywords that it cannot share.';

CREATE FUNCTION search(
    query text DEFAULT NULL,
    embedding vector DEFAULT NULL,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exclude text DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10
SET search_path FROM CURRENT SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    statuses text[] := string_to_array(replace(nullif(status, 'any'), ' ', ''), ',');
    today timestamptz := least(before, now());
    in_category text := 'c.category = ' || quote_literal(category);
    bounds text;
    filter text;
    model_id integer;
    dimensions integer;
    typical_cosine double precision;
    centroid vector;
    baseline double precision;
    language_axis vector;
    language_middle double precision;
    probe vector;
    total bigint;
    indexed boolean;
    width integer;
    neighbours integer;
    many bigint;
    matching bigint;
    budget integer;
    query_weights sparsevec;
    ids text[] := '{}';
    matches text[] := '{}';
BEGIN
    IF k IS NULL OR k < 1 THEN
        RAISE 'k must be 1 or more' USING ERRCODE = 'TS001';
    ELSIF mode IS NULL OR mode NOT IN ('hybrid', 'semantic', 'keyword') THEN
        RAISE 'The mode must be hybrid, semantic or keyword' USING ERRCODE = 'TS001';
    ELSIF NOT statuses <@ '{solved,open,rejected}' OR statuses = '{}' THEN
        RAISE 'The status must be solved, open, rejected, several of them with commas, or any' USING ERRCODE = 'TS001';
    ELSIF coalesce(query, '') !~ '\S' AND (embedding IS NULL OR mode = 'keyword') THEN
        RAISE 'The query is empty' USING ERRCODE = 'TS001';
    ELSIF embedding IS NULL AND mode = 'semantic' THEN
        RAISE 'Semantic search needs an embedding; `ticketsearch embed TEXT` prints one' USING ERRCODE = 'TS001';
    ELSIF vector_norm(embedding) = 0 THEN
        RAISE 'The embedding is all zeros' USING ERRCODE = 'TS001';
    END IF;

    -- The weights suit a spread of 0.04, the default model's, and scale with any other.
    SELECT m.id, m.dimensions, m.typical_cosine, m.centroid, m.language_axis, m.language_middle, c.tickets,
        coalesce(r.ef_search, greatest(40, 1.5 * cbrt(c.tickets))),
        coalesce(keyword_weight, r.keyword_weight) * m.spread / 0.04, coalesce(age_weight, r.age_weight) * m.spread / 0.04
    INTO model_id, dimensions, typical_cosine, centroid, language_axis, language_middle, total, width,
        keyword_weight, age_weight
    FROM models AS m, ranking AS r, collection AS c
    WHERE coalesce(m.name = model, m.active);
    IF NOT FOUND THEN
        RAISE 'This database has no model %', model USING ERRCODE = 'TS002';
    ELSIF vector_dims(embedding) <> dimensions THEN
        RAISE 'The embedding has % dimensions; the model has %', vector_dims(embedding), dimensions USING ERRCODE = 'TS001';
    END IF;
    embedding := l2_normalize(embedding);
    baseline := -(embedding <#> centroid);
    mode := CASE WHEN embedding IS NULL THEN 'keyword' ELSE mode END;
    indexed := exact IS NOT TRUE AND has_graph(model_id, NULL);
    -- Age can lift a ticket from far down the list.
    neighbours := CASE mode WHEN 'hybrid' THEN greatest(k, 100) ELSE k END;
    budget := CASE mode WHEN 'hybrid' THEN 750 ELSE 4000 END;

    bounds := concat_ws(' AND ',
        'true',
        'c.status = ANY (' || quote_literal(statuses) || ')',
        'c.created_at < ' || quote_literal(to_json(before) #>> '{}'),
        'c.created_at >= ' || quote_literal(to_json(after) #>> '{}')
    );
    filter := concat_ws(' AND ',
        bounds,
        'c.ticket_id <> ' || quote_literal(exclude),
        -- The side tables' own policies do not bind their owner, even where the tickets' policy does.
        CASE WHEN attributes <> '{}' OR row_security_active('tickets') THEN format(
            'EXISTS (SELECT 1 FROM tickets AS t WHERE t.id = c.ticket_id AND t.attributes @> %L)', coalesce(attributes, '{}')
        ) END
    );

    -- Below `many` matching tickets, a scan beats wading through a graph for them. The planner cannot be
    -- left to choose, since it takes a step in the graph for far cheaper than it is.
    many := 4 * sqrt(greatest(neighbours, 20) * total::float8);
    matching := greatest(many, 2 * budget);
    bounds := concat_ws(' AND ', bounds, in_category);
    IF indexed AND (
        coalesce(before, after) IS NOT NULL OR 'solved' <> ALL (statuses)
        OR (category IS NOT NULL AND NOT has_graph(model_id, category))
    ) THEN
        matching := count_matching(model_id, bounds, matching);
    END IF;

    IF mode <> 'keyword' THEN
        probe := embedding;
        -- Models put a text nearer to its own language. Moving the query a little past the middle brings
        -- candidates from both; a vector of few dimensions would lose its meaning.
        IF mode = 'hybrid' AND language_axis IS NOT NULL AND query ~ '\S' AND dimensions >= 64 THEN
            probe := embedding + scaled(language_axis, 1.5 * (language_middle + (embedding <#> language_axis)));
        END IF;
        ids := nearest(probe, model_id, filter, category, neighbours, CASE WHEN indexed AND matching >= many THEN width END);
    END IF;

    IF mode <> 'semantic' AND query ~ '\S' THEN
        filter := concat_ws(' AND ', filter, in_category);
        SELECT * INTO query_weights, matches FROM best_matches(
            ltrim(plain_query(query), E' \t\r\n'),
            concat_ws(' AND ', filter, CASE WHEN matching < 2 * budget THEN format(
                'c.ticket_id IN (SELECT ticket_id FROM embeddings AS c WHERE model_id = %s AND %s)', model_id, bounds
            ) END),
            category,
            CASE mode WHEN 'hybrid' THEN greatest(k, 50) ELSE k END,
            CASE WHEN cardinality(ids) < k THEN k ELSE 0 END,
            CASE WHEN exact IS NOT TRUE AND least(total, matching) >= 2 * budget THEN budget END,
            total
        );
        IF mode = 'hybrid' AND total >= 2 * budget THEN
            -- The newest tickets have no vector to bring them here.
            EXECUTE format(
                'SELECT $1 || array_agg(ticket_id) FROM (SELECT ticket_id FROM embeddings AS c
                WHERE model_id = %s AND embedding IS NULL AND %s ORDER BY due_at DESC LIMIT 100) AS waiting',
                model_id, filter
            ) INTO matches USING matches;
        END IF;
    END IF;
    ids := ids || matches;

    RETURN QUERY
    WITH measured AS MATERIALIZED (
        SELECT w.ticket_id, w.hungarian, 1 - (e.embedding <=> embedding) AS cosine,
            coalesce(0 - (w.weights <#> query_weights), 0) AS keyword_match,
            CASE WHEN w.created_at IS NOT NULL THEN ln(1 + greatest(date_part('epoch', today - w.created_at), 0) / 86400) END AS age
        FROM keywords AS w LEFT JOIN embeddings AS e ON e.ticket_id = w.ticket_id AND e.model_id = model_id
        WHERE w.ticket_id = ANY (ids)
    ), languages AS (
        -- Keywords reach only the query's language. The other's tickets are made up for that, by as
        -- much as their ten best matches fall short.
        SELECT l.hungarian, 0.6 * (max(avg(l.keyword_match)) OVER () - avg(l.keyword_match))
            / (max(avg(l.keyword_match)) OVER () + 0.05) AS handicap
        FROM (
            SELECT m.hungarian, m.keyword_match, row_number() OVER (PARTITION BY m.hungarian ORDER BY m.keyword_match DESC) AS place
            FROM measured AS m WHERE mode = 'hybrid' AND language_axis IS NOT NULL AND m.hungarian IS NOT NULL
        ) AS l
        WHERE l.place <= 10 GROUP BY l.hungarian
    ), weighed AS (
        SELECT m.ticket_id, m.cosine, m.keyword_match,
            -- A ticket without a vector is taken to lie as far above the worst candidate as its words match.
            coalesce(m.cosine, 1 - (1 - coalesce(min(m.cosine) OVER (), 0)) * (1 - m.keyword_match)) AS likeness,
            CASE mode WHEN 'hybrid' THEN keyword_weight * m.keyword_match ELSE 0 END AS keyword_bonus,
            -- One without a date is as old as its rivals are on average.
            CASE mode WHEN 'hybrid' THEN age_weight * coalesce(m.age, avg(m.age) OVER (), 0) ELSE 0 END AS age_penalty,
            keyword_weight * coalesce(l.handicap, 0) AS language_bonus
        FROM measured AS m LEFT JOIN languages AS l ON l.hungarian = m.hungarian AND m.cosine IS NOT NULL
        WHERE m.cosine IS NOT NULL OR m.keyword_match > 0
    ), best AS MATERIALIZED (
        SELECT s.*, CASE mode
            WHEN 'keyword' THEN s.keyword_match ELSE s.likeness + s.keyword_bonus + s.language_bonus - s.age_penalty
        END AS score
        FROM weighed AS s ORDER BY score DESC, s.ticket_id LIMIT k
    )
    SELECT t.id COLLATE "default", t.title, t.description, t.resolution, t.status, t.category, t.created_at, t.resolved_at,
        t.attributes, b.score, b.cosine, b.keyword_match, b.keyword_bonus, b.age_penalty,
        is_strong(b.cosine, b.keyword_match, baseline, typical_cosine, total), b.language_bonus
    FROM best AS b JOIN tickets AS t ON t.id = b.ticket_id
    ORDER BY b.score DESC, b.ticket_id;
END $$;

COMMENT ON FUNCTION search IS 'The k tickets that fit a query best, best first. Text alone ranks by keywords; '
    'with the embedding from `ticketsearch embed`, by cosine, keywords and age. '
    'mode: hybrid, semantic or keyword. status: solved, open, rejected, several with commas, or any. '
    'before, after: bounds on created_at. attributes: JSON that the ticket''s must contain. exact: ignore indexes.';

CREATE FUNCTION "similar"(
    ticket_id text,
    k integer DEFAULT 10,
    mode text DEFAULT 'hybrid',
    status text DEFAULT 'solved',
    category text DEFAULT NULL,
    before timestamptz DEFAULT NULL,
    after timestamptz DEFAULT NULL,
    attributes jsonb DEFAULT NULL,
    exact boolean DEFAULT false,
    model text DEFAULT NULL,
    keyword_weight double precision DEFAULT NULL,
    age_weight double precision DEFAULT NULL
) RETURNS SETOF hit LANGUAGE plpgsql STABLE ROWS 10 SET search_path FROM CURRENT AS $$
#variable_conflict use_variable
DECLARE
    model_id integer := (SELECT m.id FROM models AS m WHERE coalesce(m.name = model, m.active));
    query text;
    embedding vector;
BEGIN
    SELECT embedded_text(t.title, t.description), e.embedding INTO query, embedding
    FROM tickets AS t LEFT JOIN embeddings AS e ON e.ticket_id = t.id AND e.model_id = model_id
    WHERE t.id = ticket_id;
    IF NOT FOUND THEN
        RAISE 'There is no ticket %', ticket_id USING ERRCODE = 'TS001';
    ELSIF embedding IS NULL AND mode = 'semantic' THEN
        RAISE 'Ticket % has no vector yet', ticket_id USING ERRCODE = 'TS001';
    END IF;
    RETURN QUERY SELECT * FROM search(
        query, embedding, k, mode, status, category, before, after, attributes, ticket_id, exact, model, keyword_weight, age_weight
    );
END $$;

COMMENT ON FUNCTION "similar" IS 'The k tickets most like a stored one, itself left out. The options are those of search().';

CREATE FUNCTION has_policy(guarded regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN pg_catalog.row_security_active(guarded::pg_catalog.oid);
END $$;

CREATE FUNCTION is_visible(ticket text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET search_path FROM CURRENT AS $$
BEGIN
    RETURN ticket IS NULL OR EXISTS (SELECT 1 FROM tickets WHERE id = ticket);
END $$;

CREATE FUNCTION forget_query(query text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $$
BEGIN
    PERFORM require_right('labels', 'DELETE');
    IF NOT EXISTS (SELECT 1 FROM labels WHERE query_id = query) THEN
        DELETE FROM queries WHERE id = query;
    END IF;
END $$;

CREATE POLICY follows_ticket ON embeddings USING (NOT has_policy('tickets') OR is_visible(ticket_id));

CREATE POLICY follows_ticket ON keywords USING (NOT has_policy('tickets') OR is_visible(ticket_id));

CREATE POLICY follows_ticket ON labels USING (NOT has_policy('tickets') OR is_visible(ticket_id));

CREATE POLICY follows_ticket ON queries USING (NOT has_policy('tickets') OR is_visible(ticket_id));

CREATE FUNCTION suit_citus() RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    generic regprocedure;
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = 'tickets'::regclass) THEN
        RETURN;
    END IF;
    -- A statement on several shards can be planned only with its parameters' values.
    FOR generic IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'ticketsearch'::regnamespace AND provolatile <> 'i'
            AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', generic);
    END LOOP;
    -- It reads only the shard beside the row that it is asked about.
    ALTER FUNCTION is_visible SET citus.allow_nested_distributed_execution = on;
END $$;
