-- Ranking in rounds. Each round scores a fixed number of candidates and only appends to the hits of the
-- previous one, so the hits for any k are a prefix of those for a larger k.

CREATE TYPE text_candidates AS (
    weights sparsevec,  -- of the query's terms
    ids text[],
    exact_matches exact_matches
);
COMMENT ON TYPE text_candidates IS 'The candidates of a round that the query''s text alone determines.';

CREATE TYPE search_request AS (
    filter search_filter,
    typed_query text,  -- as given, if it is short enough to have operators
    matching_count bigint,  -- from count_matching_tickets()
    vote_bonuses jsonb,
    prefers_fixes boolean,
    distinct_fixes boolean,
    prefetched text_candidates  -- those of the first round, if the caller has them
);
COMMENT ON TYPE search_request IS 'What every round of a search needs besides its search_context.';

CREATE FUNCTION get_first_depth() RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN 50;
COMMENT ON FUNCTION get_first_depth IS 'The number of hits that the first round of a hybrid or keyword search yields.';

CREATE FUNCTION find_text_candidates(context search_context, request search_request, min_results integer) RETURNS text_candidates
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    matches record;
    candidates text_candidates;
BEGIN
    IF context.query IS NULL THEN
        RETURN NULL;
    END IF;
    matches := find_keyword_candidates(context, request.filter, request.matching_count, min_results);
    candidates.weights := matches.weights;
    candidates.ids := matches.ids;
    IF context.mode = 'hybrid' AND context.collection_size >= 2 * get_keyword_candidate_budget(context) THEN
        candidates.ids := candidates.ids || find_queued_candidates(context, request.filter);
    END IF;
    candidates.exact_matches := find_exact_matches(request.typed_query, context, request.filter, candidates.weights);
    RETURN candidates;
END $$;
COMMENT ON FUNCTION find_text_candidates IS 'The keyword and exact matches of one round: at least min_results, if that many match.';

-- Under READ COMMITTED, a ticket can have changed since the statement that found it.
CREATE FUNCTION recheck_candidates(candidates text_candidates, filter search_filter) RETURNS text_candidates
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    matches exact_matches := candidates.exact_matches;
BEGIN
    candidates.ids := apply_filter(candidates.ids, filter);
    filter.statuses := NULL;  -- an id matches whatever the status
    matches.ids := apply_filter(matches.ids, filter);
    candidates.exact_matches := matches;
    RETURN candidates;
END $$;
COMMENT ON FUNCTION recheck_candidates IS 'Removes the prefetched candidates that do not pass the filter.';

CREATE FUNCTION rank_candidates(context search_context, request search_request) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    filter CONSTANT search_filter := request.filter;
    reference_time CONSTANT timestamptz := least(filter.before, now());
    text_matches text_candidates;
    exact_matches exact_matches;
    candidate_ids text[] := '{}';
    ranked ranked_ticket[];
    originals jsonb;
    original_ids text[];
BEGIN
    IF context.mode <> 'keyword' THEN
        candidate_ids := find_vector_candidates(context, filter, request.matching_count);
    END IF;
    IF context.mode = 'semantic' THEN
        RETURN score_by_cosine(context, candidate_ids);
    ELSIF cardinality(candidate_ids) < context.k THEN
        text_matches := find_text_candidates(context, request, context.k);
    ELSIF context.k = get_first_depth() AND (request.prefetched).ids IS NOT NULL THEN
        text_matches := recheck_candidates(request.prefetched, filter);
    ELSE
        text_matches := find_text_candidates(context, request, 0);
    END IF;
    exact_matches := text_matches.exact_matches;
    candidate_ids := exact_matches.ids || CASE WHEN exact_matches.is_exclusive IS NOT TRUE THEN candidate_ids || text_matches.ids END;
    IF request.vote_bonuses IS NOT NULL AND exact_matches.is_exclusive IS NOT TRUE THEN
        candidate_ids := candidate_ids || find_vote_candidates(request.vote_bonuses, filter);
    END IF;
    ranked := score_candidates(
        context, text_matches.weights, candidate_ids, NULL, exact_matches.adjustments, request.vote_bonuses, reference_time
    );
    IF NOT request.prefers_fixes THEN
        RETURN ranked;
    END IF;
    originals := CASE WHEN exact_matches.is_exclusive IS NOT TRUE THEN find_originals(ranked, filter) END;
    IF originals IS NOT NULL THEN
        original_ids := ARRAY(SELECT value FROM jsonb_each_text(originals));
        IF NOT original_ids <@ ARRAY(SELECT ticket_id FROM unnest(ranked)) THEN
            ranked := score_candidates(
                context, text_matches.weights, candidate_ids, original_ids, exact_matches.adjustments, request.vote_bonuses, reference_time
            );
        END IF;
        ranked := promote_originals(ranked, originals);
    END IF;
    RETURN demote_tickets_without_fix(ranked);
END $$;
COMMENT ON FUNCTION rank_candidates IS 'One round: finds and scores at least context.k candidates, if that many match.';

CREATE FUNCTION is_saturated_by_repeats(ranked ranked_ticket[], distinct_fixes boolean) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    -- Of the 100 nearest tickets.
    min_strong_count CONSTANT integer := 90;
    min_fix_count CONSTANT integer := 5;
BEGIN
    IF (
        SELECT count(*) < min_strong_count
            OR CASE WHEN distinct_fixes THEN count(DISTINCT fix_stems) ELSE count(fix_stems) END >= min_fix_count
        FROM unnest(ranked) WHERE strong
    ) THEN
        RETURN false;
    END IF;
    RETURN (SELECT status FROM keywords WHERE fix_stems IS NOT NULL ORDER BY status LIMIT 1) IS NOT NULL;  -- the order selects the index
END $$;
COMMENT ON FUNCTION is_saturated_by_repeats IS 'Whether repeats of one problem fill the first round, so that more fixes may lie beyond it.';

CREATE FUNCTION rank_tickets(context search_context, request search_request) RETURNS ranked_ticket[]
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    max_results CONSTANT integer := context.k;
    growth_factor CONSTANT integer := 4;
    -- Limits the search for further fixes among repeats.
    max_fix_depth CONSTANT integer := 400;
    first_depth CONSTANT integer := get_first_depth();
    depth integer := CASE
        WHEN context.mode <> 'semantic' OR request.distinct_fixes THEN first_depth
        WHEN context.ef_search IS NOT NULL THEN 20
        ELSE max_results  -- an exact scan needs no rounds
    END;
    candidates ranked_ticket[];
    is_last_round boolean;
    candidate ranked_ticket;
    results ranked_ticket[] := '{}';
BEGIN
    LOOP
        context.k := depth;
        candidates := rank_candidates(context, request);
        IF depth = first_depth AND request.prefers_fixes AND is_saturated_by_repeats(candidates, request.distinct_fixes) THEN
            depth := max_fix_depth;
            CONTINUE;
        END IF;
        is_last_round := cardinality(candidates) < depth OR (request.distinct_fixes AND depth >= greatest(max_fix_depth, max_results));
        IF request.distinct_fixes THEN
            candidates := group_by_fix(results || candidates, least(depth, max_results));
        END IF;
        IF results = '{}' THEN
            results := candidates[:least(depth, max_results)];
        ELSE
            FOREACH candidate IN ARRAY ARRAY(
                SELECT c FROM unnest(candidates) AS c
                WHERE NOT EXISTS (SELECT FROM unnest(results) AS r WHERE r.ticket_id = c.ticket_id)
                ORDER BY c.score DESC, c.ticket_id COLLATE "C" LIMIT least(depth, max_results) - cardinality(results)
            ) LOOP
                -- A ticket that the earlier rounds missed cannot pass their hits.
                candidate.score := least(candidate.score, (results[cardinality(results)]).score);
                results := array_append(results, candidate);
            END LOOP;
        END IF;
        EXIT WHEN is_last_round OR cardinality(results) >= max_results;
        depth := depth * growth_factor;
    END LOOP;
    RETURN results;
END $$;
COMMENT ON FUNCTION rank_tickets IS 'The best context.k tickets, or one for each of the best fixes, in order.';
