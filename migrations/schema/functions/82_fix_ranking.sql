-- Putting usable fixes first, and grouping the tickets that share one.

CREATE FUNCTION generate_reference_ids(reference text, referring_id text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY[
    reference,
    upper(reference),
    -- "#12" in HD-15, and "HD-12" in jira:HD-15, omit a prefix of the referring ticket's id.
    rtrim(referring_id, '0123456789') || reference,
    left(referring_id, greatest(strpos(referring_id, rtrim(upper(reference), '0123456789')) - 1, 0)) || upper(reference)
];
COMMENT ON FUNCTION generate_reference_ids IS 'The ids that a reference in a resolution can mean, most literal first.';

CREATE FUNCTION find_original(duplicate_id text, reference text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_chain_length CONSTANT integer := 4;
    possible_ids text[] := generate_reference_ids(reference, duplicate_id);
    link record;
BEGIN
    FOR chain_length IN 1..max_chain_length LOOP
        SELECT ticket_id, fix_reference, fix_stems INTO link FROM keywords
        WHERE ticket_id = ANY (possible_ids) ORDER BY array_position(possible_ids, ticket_id) LIMIT 1;
        IF link.fix_stems IS NOT NULL THEN
            RETURN nullif(link.ticket_id, duplicate_id);
        END IF;
        EXIT WHEN link.fix_reference IS NULL;
        possible_ids := generate_reference_ids(link.fix_reference, link.ticket_id);
    END LOOP;
    RETURN NULL;
END $$;
COMMENT ON FUNCTION find_original IS 'Follows a duplicate''s keywords.fix_reference to the ticket that has the fix. Null if there is none.';

CREATE FUNCTION find_originals(ranked ranked_ticket[], filter search_filter) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_duplicates CONSTANT integer := 20;
    originals jsonb;
    allowed_ids text[];
BEGIN
    SELECT jsonb_strip_nulls(coalesce(jsonb_object_agg(ticket_id, find_original(ticket_id, fix_reference)), '{}')) INTO originals
    FROM (SELECT * FROM unnest(ranked) WHERE fix_reference IS NOT NULL AND strong LIMIT max_duplicates) AS duplicates;
    allowed_ids := apply_filter(ARRAY(SELECT value FROM jsonb_each_text(originals)), filter);
    RETURN (SELECT jsonb_object_agg(key, value) FROM jsonb_each_text(originals) WHERE value = ANY (allowed_ids));
END $$;
COMMENT ON FUNCTION find_originals IS
    'Maps each strong candidate that was closed as a duplicate to the ticket that has its fix, if that passes the filter. Null if none.';

CREATE FUNCTION is_id_match(candidate ranked_ticket) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN candidate.rank_bonus >= get_id_bonus();
COMMENT ON FUNCTION is_id_match IS 'Whether the query names the ticket by its id, which keeps it a hit of its own, and first.';

CREATE FUNCTION promote_originals(ranked ranked_ticket[], originals jsonb) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    ids CONSTANT text[] := ARRAY(SELECT ticket_id FROM unnest(ranked));
    link record;
    duplicate ranked_ticket;
    original ranked_ticket;
BEGIN
    FOR link IN SELECT array_position(ids, key) AS duplicate_index, array_position(ids, value) AS original_index FROM jsonb_each_text(originals) LOOP
        duplicate := ranked[link.duplicate_index];
        original := ranked[link.original_index];
        CONTINUE WHEN is_id_match(duplicate) OR original.ticket_id IS NULL;
        duplicate.original_id := original.ticket_id;
        original.duplicate_bonus := original.duplicate_bonus + greatest(duplicate.score - original.score, 0);
        original.score := greatest(original.score, duplicate.score);
        original.rank_bonus := greatest(original.rank_bonus, duplicate.rank_bonus);
        original.strength := greatest(original.strength, duplicate.strength);
        original.strong := true;
        ranked[link.duplicate_index] := duplicate;
        ranked[link.original_index] := original;
    END LOOP;
    RETURN ranked;
END $$;
COMMENT ON FUNCTION promote_originals IS 'Gives each original at least the score of its duplicates. The result is not sorted.';

-- Tickets with a fix keep their scores, so their order and that of irrelevant tickets does not change.
CREATE FUNCTION demote_tickets_without_fix(ranked ranked_ticket[]) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- A strong ticket with less of the best one's strength is only on a related subject.
    min_relative_strength CONSTANT double precision := 0.33;
    -- Demoted tickets keep their order, within this distance below the last relevant fix.
    demotion_margin CONSTANT double precision := 0.001;
    -- A ticket that helped with such a query is useful, whatever its resolution looks like.
    exempting_vote_bonus CONSTANT double precision := 0.05;
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            ticket_id, score - penalty, cosine, keyword_match, keyword_bonus, age_penalty, language_bonus, vote_bonus, rank_bonus,
            strength, strong, fix_stems, fix_reference, penalty, duplicate_bonus, original_id, same_fix_ids
        )::ranked_ticket
        FROM (
            SELECT *, CASE WHEN (fix_stems IS NULL OR original_id IS NOT NULL) AND score >= last_fix_score AND vote_bonus < exempting_vote_bonus
                THEN score - last_fix_score + demotion_margin / (1 + score - last_fix_score) ELSE 0
            END AS penalty
            FROM (
                -- Exact matches are a tier of their own.
                SELECT r.*, min(score) FILTER (
                    WHERE fix_stems IS NOT NULL AND original_id IS NULL AND strong AND vote_bonus >= 0 AND NOT is_id_match(r)
                        AND (rank_bonus > 0 OR strength >= min_relative_strength * best.strength_limit)
                ) OVER (PARTITION BY round(rank_bonus)) AS last_fix_score
                FROM unnest(ranked) AS r, (SELECT max(strength) FROM unnest(ranked) WHERE rank_bonus = 0) AS best (strength_limit)
            ) AS tiers
        ) AS penalized
        ORDER BY score - penalty DESC, ticket_id COLLATE "C"
    );
END $$;
COMMENT ON FUNCTION demote_tickets_without_fix IS 'Moves the candidates without a fix just below the last relevant one that has a fix.';

CREATE FUNCTION is_same_fix(stems integer[], other_stems integer[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    min_cosine CONSTANT double precision := 0.7;
    min_shared_count CONSTANT integer := ceil(min_cosine * sqrt(cardinality(stems) * cardinality(other_stems)));
    max_shared_count integer := cardinality(stems);
    stem integer;
    has_shared_action boolean := false;
BEGIN
    IF cardinality(other_stems) < min_shared_count THEN
        RETURN false;
    END IF;
    FOREACH stem IN ARRAY stems LOOP
        IF stem = ANY (other_stems) THEN
            has_shared_action := has_shared_action OR stem < 0;
        ELSE
            max_shared_count := max_shared_count - 1;
            EXIT WHEN max_shared_count < min_shared_count;
        END IF;
    END LOOP;
    -- Reinstalling a client and updating it are different fixes, however many words they share.
    RETURN max_shared_count >= min_shared_count AND (has_shared_action OR 0 < ALL (stems) OR 0 < ALL (other_stems));
END $$;
COMMENT ON FUNCTION is_same_fix IS 'Whether two values of keywords.fix_stems describe the same fix.';

CREATE TYPE fix_member AS (ticket_id text, strong boolean, strength double precision, fix_stems integer[]);
COMMENT ON TYPE fix_member IS 'The fields of a ranked_ticket that grouping reads for each group.';

CREATE FUNCTION group_by_fix(ranked ranked_ticket[], max_groups integer) RETURNS ranked_ticket[]
LANGUAGE plpgsql IMMUTABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- A weak ticket counts for a fix only if it is this close to the best one; it may be about another problem.
    max_strength_gap CONSTANT double precision := 0.2;
    leader ranked_ticket;
    leaders ranked_ticket[] := '{}';
    -- A duplicate has the fix of its original.
    members CONSTANT fix_member[] := ARRAY(
        SELECT ROW(r.ticket_id, r.strong, r.strength, coalesce(o.fix_stems, r.fix_stems))::fix_member
        FROM unnest(ranked) WITH ORDINALITY AS r
            LEFT JOIN LATERAL (SELECT fix_stems FROM unnest(ranked) WHERE ticket_id = r.original_id AND r.original_id IS NOT NULL LIMIT 1) AS o ON true
        WHERE coalesce(o.fix_stems, r.fix_stems) IS NOT NULL ORDER BY r.ordinality
    );
    member_ids text[];
    grouped_ids text[] := '{}';
BEGIN
    FOREACH leader IN ARRAY ranked LOOP
        CONTINUE WHEN leader.ticket_id = ANY (grouped_ids) AND (NOT is_id_match(leader) OR leader.ticket_id IN (SELECT ticket_id FROM unnest(leaders)));
        grouped_ids := grouped_ids || leader.ticket_id;
        IF leader.fix_stems IS NOT NULL THEN
            SELECT array_agg(ticket_id), coalesce(array_agg(ticket_id) FILTER (WHERE strong OR strength >= leader.strength - max_strength_gap), '{}')
            INTO member_ids, leader.same_fix_ids
            FROM unnest(members)
            WHERE fix_stems && leader.fix_stems AND ticket_id <> ALL (grouped_ids) AND is_same_fix(fix_stems, leader.fix_stems);
            grouped_ids := grouped_ids || member_ids;
        END IF;
        leaders := leaders || leader;
        EXIT WHEN cardinality(leaders) >= max_groups;
    END LOOP;
    RETURN leaders;
END $$;
COMMENT ON FUNCTION group_by_fix IS 'The best candidate for each fix, with the others in same_fix_ids. Each one without a fix is a group.';
