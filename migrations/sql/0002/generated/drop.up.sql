-- Generated from migrations/schema by `python -m migrations.generate`. Do not edit.

DROP FUNCTION suit_citus;

DROP POLICY follows_ticket ON queries;

DROP POLICY follows_ticket ON labels;

DROP POLICY follows_ticket ON keywords;

DROP POLICY follows_ticket ON embeddings;

DROP FUNCTION forget_query;

DROP FUNCTION is_visible;

DROP FUNCTION has_policy;

COMMENT ON FUNCTION "similar" IS NULL;

DROP FUNCTION "similar";

COMMENT ON FUNCTION search IS NULL;

DROP FUNCTION search;

COMMENT ON COLUMN hit.language_bonus IS NULL;

COMMENT ON COLUMN hit.strong IS NULL;

COMMENT ON COLUMN hit.age_penalty IS NULL;

COMMENT ON COLUMN hit.keyword_bonus IS NULL;

COMMENT ON COLUMN hit.keyword_match IS NULL;

COMMENT ON COLUMN hit.score IS NULL;

COMMENT ON TYPE hit IS NULL;

DROP FUNCTION best_matches;

DROP FUNCTION holding_several;

DROP FUNCTION indexed_matches;

DROP FUNCTION holding_any;

DROP FUNCTION scanned_matches;

DROP FUNCTION nearest;

DROP FUNCTION count_matching;

DROP FUNCTION has_graph;

DROP FUNCTION graph_condition;

DROP FUNCTION graph_name;

DROP FUNCTION indexed_form;

DROP FUNCTION activate;

DROP FUNCTION remove_page;

DROP FUNCTION enqueue_page;

COMMENT ON FUNCTION refresh_statistics IS NULL;

DROP FUNCTION count_spellings;

DROP FUNCTION is_strong;

DROP FUNCTION calibrate;

DROP FUNCTION scaled;

DROP FUNCTION release;

DROP FUNCTION claim;

COMMENT ON VIEW queue IS NULL;

DROP FUNCTION save_tickets;

DROP FUNCTION store_vectors;

DROP FUNCTION start_model;

DROP FUNCTION require_right;

DROP TRIGGER "Follow ticket" ON tickets;

DROP FUNCTION follow_ticket;

DROP FUNCTION enqueue;

COMMENT ON FUNCTION matching_words IS NULL;

DROP FUNCTION matching_words;

DROP FUNCTION query_terms;

DROP FUNCTION ticket_terms;

DROP FUNCTION term_counts;

DROP FUNCTION word_terms;

DROP FUNCTION unusual_terms;

DROP FUNCTION lowercase_terms;

DROP FUNCTION category_term;

DROP FUNCTION term_of;

DROP FUNCTION words;

DROP FUNCTION unaccented;

COMMENT ON FUNCTION plain_query IS NULL;

DROP FUNCTION plain_query;

COMMENT ON FUNCTION restore_accents IS NULL;

DROP FUNCTION is_hungarian;

COMMENT ON FUNCTION text_digest IS NULL;

DROP FUNCTION text_digest;

COMMENT ON FUNCTION embedded_text IS NULL;

DROP FUNCTION embedded_text;

COMMENT ON FUNCTION plain IS NULL;

DROP FUNCTION plain;

DROP FUNCTION decode_entities;

COMMENT ON TABLE import_mappings IS NULL;

COMMENT ON TABLE labels IS NULL;

COMMENT ON TABLE queries IS NULL;

COMMENT ON COLUMN ranking.ef_search IS NULL;

COMMENT ON TABLE ranking IS NULL;

COMMENT ON TABLE spellings IS NULL;

COMMENT ON COLUMN term_statistics.heavy IS NULL;

COMMENT ON TABLE term_statistics IS NULL;

COMMENT ON COLUMN keywords.hungarian IS NULL;

COMMENT ON COLUMN keywords.terms IS NULL;

COMMENT ON COLUMN embeddings.due_at IS NULL;

COMMENT ON COLUMN embeddings.digest IS NULL;

COMMENT ON COLUMN embeddings.embedding IS NULL;

COMMENT ON TABLE embeddings IS NULL;

COMMENT ON COLUMN models.language_middle IS NULL;

COMMENT ON COLUMN models.typical_cosine IS NULL;

COMMENT ON COLUMN models.spread IS NULL;

COMMENT ON COLUMN models.sampled IS NULL;

COMMENT ON TABLE models IS NULL;

COMMENT ON COLUMN tickets.attributes IS NULL;

COMMENT ON TABLE tickets IS NULL;
