-- Generated from migrations/schema by `python -m migrations.generate`. Do not edit.

COMMENT ON FUNCTION configure_triggers IS NULL;

DROP FUNCTION configure_triggers;

COMMENT ON FUNCTION configure_citus IS NULL;

DROP FUNCTION configure_citus;

COMMENT ON FUNCTION is_distributed IS NULL;

DROP FUNCTION is_distributed;

DROP POLICY importer_visibility ON removals;

DROP TRIGGER "Record removal" ON tickets;

COMMENT ON FUNCTION record_removal IS NULL;

DROP FUNCTION record_removal;

COMMENT ON FUNCTION compute_phrase_checksum IS NULL;

DROP FUNCTION compute_phrase_checksum;

COMMENT ON FUNCTION list_added_phrases IS NULL;

DROP FUNCTION list_added_phrases;

COMMENT ON FUNCTION list_phrases IS NULL;

DROP FUNCTION list_phrases;

DROP POLICY ticket_visibility ON query_embeddings;

DROP POLICY ticket_visibility ON queries;

DROP POLICY ticket_visibility ON labels;

DROP POLICY ticket_visibility ON keywords;

DROP POLICY ticket_visibility ON lsh_hashes;

DROP POLICY ticket_visibility ON embeddings;

COMMENT ON FUNCTION is_ticket_visible IS NULL;

DROP FUNCTION is_ticket_visible;

COMMENT ON FUNCTION has_active_policy IS NULL;

DROP FUNCTION has_active_policy;

COMMENT ON FUNCTION pack_sparse_vector IS NULL;

DROP FUNCTION pack_sparse_vector;

COMMENT ON FUNCTION pack_vector IS NULL;

DROP FUNCTION pack_vector;

COMMENT ON FUNCTION "similar" IS NULL;

DROP FUNCTION "similar";

COMMENT ON FUNCTION search IS NULL;

DROP FUNCTION search;

COMMENT ON FUNCTION prefetch_candidates IS NULL;

DROP FUNCTION prefetch_candidates;

COMMENT ON FUNCTION build_search_request IS NULL;

DROP FUNCTION build_search_request;

COMMENT ON FUNCTION get_id_lookup_threshold IS NULL;

DROP FUNCTION get_id_lookup_threshold;

COMMENT ON FUNCTION count_matching_tickets IS NULL;

DROP FUNCTION count_matching_tickets;

COMMENT ON FUNCTION rank_tickets IS NULL;

DROP FUNCTION rank_tickets;

COMMENT ON FUNCTION is_saturated_by_repeats IS NULL;

DROP FUNCTION is_saturated_by_repeats;

COMMENT ON FUNCTION rank_candidates IS NULL;

DROP FUNCTION rank_candidates;

COMMENT ON FUNCTION recheck_candidates IS NULL;

DROP FUNCTION recheck_candidates;

COMMENT ON FUNCTION find_text_candidates IS NULL;

DROP FUNCTION find_text_candidates;

COMMENT ON FUNCTION get_first_depth IS NULL;

DROP FUNCTION get_first_depth;

COMMENT ON TYPE search_request IS NULL;

DROP TYPE search_request;

COMMENT ON TYPE text_candidates IS NULL;

DROP TYPE text_candidates;

COMMENT ON FUNCTION group_by_fix IS NULL;

DROP FUNCTION group_by_fix;

COMMENT ON TYPE fix_member IS NULL;

DROP TYPE fix_member;

COMMENT ON FUNCTION is_same_fix IS NULL;

DROP FUNCTION is_same_fix;

COMMENT ON FUNCTION demote_tickets_without_fix IS NULL;

DROP FUNCTION demote_tickets_without_fix;

COMMENT ON FUNCTION promote_originals IS NULL;

DROP FUNCTION promote_originals;

COMMENT ON FUNCTION is_id_match IS NULL;

DROP FUNCTION is_id_match;

COMMENT ON FUNCTION find_originals IS NULL;

DROP FUNCTION find_originals;

COMMENT ON FUNCTION find_original IS NULL;

DROP FUNCTION find_original;

COMMENT ON FUNCTION generate_reference_ids IS NULL;

DROP FUNCTION generate_reference_ids;

COMMENT ON FUNCTION score_candidates IS NULL;

DROP FUNCTION score_candidates;

COMMENT ON FUNCTION score_by_cosine IS NULL;

DROP FUNCTION score_by_cosine;

COMMENT ON FUNCTION scale_age IS NULL;

DROP FUNCTION scale_age;

COMMENT ON FUNCTION get_strength_threshold IS NULL;

DROP FUNCTION get_strength_threshold;

COMMENT ON FUNCTION compute_strength IS NULL;

DROP FUNCTION compute_strength;

COMMENT ON TYPE ranked_ticket IS NULL;

DROP TYPE ranked_ticket;

COMMENT ON FUNCTION find_vote_candidates IS NULL;

DROP FUNCTION find_vote_candidates;

COMMENT ON FUNCTION compute_vote_bonuses IS NULL;

DROP FUNCTION compute_vote_bonuses;

COMMENT ON FUNCTION sum_votes IS NULL;

DROP FUNCTION sum_votes;

COMMENT ON FUNCTION compute_query_weights IS NULL;

DROP FUNCTION compute_query_weights;

COMMENT ON FUNCTION find_queries_by_terms IS NULL;

DROP FUNCTION find_queries_by_terms;

COMMENT ON FUNCTION find_nearest_queries IS NULL;

DROP FUNCTION find_nearest_queries;

COMMENT ON FUNCTION is_query_visible IS NULL;

DROP FUNCTION is_query_visible;

COMMENT ON FUNCTION delete_labels_of IS NULL;

DROP FUNCTION delete_labels_of;

DROP TRIGGER delete_all_queries ON labels;

DROP TRIGGER delete_orphaned_query ON labels;

COMMENT ON FUNCTION delete_orphaned_queries IS NULL;

DROP FUNCTION delete_orphaned_queries;

COMMENT ON FUNCTION delete_unlabelled_query IS NULL;

DROP FUNCTION delete_unlabelled_query;

COMMENT ON FUNCTION delete_query_if_unlabelled IS NULL;

DROP FUNCTION delete_query_if_unlabelled;

COMMENT ON FUNCTION index_query IS NULL;

DROP FUNCTION index_query;

COMMENT ON FUNCTION normalize_query_vector IS NULL;

DROP FUNCTION normalize_query_vector;

COMMENT ON FUNCTION compute_query_keywords IS NULL;

DROP FUNCTION compute_query_keywords;

COMMENT ON FUNCTION hash_query_text IS NULL;

DROP FUNCTION hash_query_text;

COMMENT ON FUNCTION find_matching_words IS NULL;

DROP FUNCTION find_matching_words;

COMMENT ON FUNCTION find_exact_matches IS NULL;

DROP FUNCTION find_exact_matches;

COMMENT ON FUNCTION find_phrase_matches IS NULL;

DROP FUNCTION find_phrase_matches;

COMMENT ON FUNCTION find_rare_word_matches IS NULL;

DROP FUNCTION find_rare_word_matches;

COMMENT ON FUNCTION find_identifier_matches IS NULL;

DROP FUNCTION find_identifier_matches;

COMMENT ON FUNCTION build_identifier_patterns IS NULL;

DROP FUNCTION build_identifier_patterns;

COMMENT ON FUNCTION build_identifier_predicate IS NULL;

DROP FUNCTION build_identifier_predicate;

COMMENT ON FUNCTION extract_identifiers IS NULL;

DROP FUNCTION extract_identifiers;

COMMENT ON FUNCTION find_id_matches IS NULL;

DROP FUNCTION find_id_matches;

COMMENT ON FUNCTION get_id_bonus IS NULL;

DROP FUNCTION get_id_bonus;

COMMENT ON FUNCTION get_suffix_pattern IS NULL;

DROP FUNCTION get_suffix_pattern;

COMMENT ON FUNCTION boost_keyword_match IS NULL;

DROP FUNCTION boost_keyword_match;

COMMENT ON TYPE exact_matches IS NULL;

DROP TYPE exact_matches;

COMMENT ON TYPE exact_match IS NULL;

DROP TYPE exact_match;

COMMENT ON FUNCTION analyze_query IS NULL;

DROP FUNCTION analyze_query;

COMMENT ON FUNCTION extract_typed_query IS NULL;

DROP FUNCTION extract_typed_query;

COMMENT ON FUNCTION correct_typos IS NULL;

DROP FUNCTION correct_typos;

COMMENT ON FUNCTION is_foreign_query IS NULL;

DROP FUNCTION is_foreign_query;

COMMENT ON FUNCTION correct_word IS NULL;

DROP FUNCTION correct_word;

COMMENT ON FUNCTION find_edited_word IS NULL;

DROP FUNCTION find_edited_word;

COMMENT ON FUNCTION generate_edits IS NULL;

DROP FUNCTION generate_edits;

COMMENT ON FUNCTION sample_ticket_ids IS NULL;

DROP FUNCTION sample_ticket_ids;

COMMENT ON FUNCTION build_exclusion_predicate IS NULL;

DROP FUNCTION build_exclusion_predicate;

COMMENT ON FUNCTION build_occurrence_predicate IS NULL;

DROP FUNCTION build_occurrence_predicate;

COMMENT ON FUNCTION build_all_words_predicate IS NULL;

DROP FUNCTION build_all_words_predicate;

COMMENT ON FUNCTION build_weighted_term_predicate IS NULL;

DROP FUNCTION build_weighted_term_predicate;

COMMENT ON FUNCTION build_any_term_predicate IS NULL;

DROP FUNCTION build_any_term_predicate;

COMMENT ON FUNCTION build_phrase_pattern IS NULL;

DROP FUNCTION build_phrase_pattern;

COMMENT ON FUNCTION filter_by_text IS NULL;

DROP FUNCTION filter_by_text;

COMMENT ON FUNCTION build_text_predicate IS NULL;

DROP FUNCTION build_text_predicate;

COMMENT ON FUNCTION build_searchable_text IS NULL;

DROP FUNCTION build_searchable_text;

COMMENT ON FUNCTION remove_exclusions IS NULL;

DROP FUNCTION remove_exclusions;

COMMENT ON FUNCTION parse_operators IS NULL;

DROP FUNCTION parse_operators;

COMMENT ON FUNCTION has_operators IS NULL;

DROP FUNCTION has_operators;

COMMENT ON FUNCTION get_operator_pattern IS NULL;

DROP FUNCTION get_operator_pattern;

COMMENT ON FUNCTION mark_as_pasted IS NULL;

DROP FUNCTION mark_as_pasted;

COMMENT ON FUNCTION is_short_query IS NULL;

DROP FUNCTION is_short_query;

COMMENT ON FUNCTION find_queued_candidates IS NULL;

DROP FUNCTION find_queued_candidates;

COMMENT ON FUNCTION apply_filter IS NULL;

DROP FUNCTION apply_filter;

COMMENT ON FUNCTION find_keyword_candidates IS NULL;

DROP FUNCTION find_keyword_candidates;

COMMENT ON FUNCTION get_keyword_candidate_budget IS NULL;

DROP FUNCTION get_keyword_candidate_budget;

COMMENT ON FUNCTION find_indexed_matches IS NULL;

DROP FUNCTION find_indexed_matches;

COMMENT ON FUNCTION probe_keyword_index IS NULL;

DROP FUNCTION probe_keyword_index;

COMMENT ON FUNCTION scan_last_tickets IS NULL;

DROP FUNCTION scan_last_tickets;

COMMENT ON FUNCTION scan_keyword_matches IS NULL;

DROP FUNCTION scan_keyword_matches;

COMMENT ON FUNCTION build_conjunction_predicate IS NULL;

DROP FUNCTION build_conjunction_predicate;

COMMENT ON FUNCTION build_overlap_predicate IS NULL;

DROP FUNCTION build_overlap_predicate;

COMMENT ON FUNCTION select_query_terms IS NULL;

DROP FUNCTION select_query_terms;

COMMENT ON TYPE term_selection IS NULL;

DROP TYPE term_selection;

COMMENT ON FUNCTION find_vector_candidates IS NULL;

DROP FUNCTION find_vector_candidates;

COMMENT ON FUNCTION get_exact_scan_threshold IS NULL;

DROP FUNCTION get_exact_scan_threshold;

COMMENT ON FUNCTION get_vector_candidate_count IS NULL;

DROP FUNCTION get_vector_candidate_count;

COMMENT ON FUNCTION find_nearest_tickets IS NULL;

DROP FUNCTION find_nearest_tickets;

COMMENT ON FUNCTION set_local IS NULL;

COMMENT ON FUNCTION find_nearest_by_lsh IS NULL;

DROP FUNCTION find_nearest_by_lsh;

COMMENT ON FUNCTION estimate_hamming_radius IS NULL;

DROP FUNCTION estimate_hamming_radius;

COMMENT ON FUNCTION rescore_lsh_candidates IS NULL;

DROP FUNCTION rescore_lsh_candidates;

COMMENT ON FUNCTION add_category_predicate IS NULL;

DROP FUNCTION add_category_predicate;

COMMENT ON FUNCTION build_filter_predicate IS NULL;

DROP FUNCTION build_filter_predicate;

COMMENT ON FUNCTION build_range_predicate IS NULL;

DROP FUNCTION build_range_predicate;

COMMENT ON FUNCTION has_range_filter IS NULL;

DROP FUNCTION has_range_filter;

COMMENT ON FUNCTION build_id_predicate IS NULL;

DROP FUNCTION build_id_predicate;

COMMENT ON FUNCTION build_search_filter IS NULL;

DROP FUNCTION build_search_filter;

COMMENT ON FUNCTION load_search_context IS NULL;

DROP FUNCTION load_search_context;

COMMENT ON FUNCTION list_models IS NULL;

DROP FUNCTION list_models;

COMMENT ON FUNCTION has_model IS NULL;

DROP FUNCTION has_model;

COMMENT ON FUNCTION validate_search_arguments IS NULL;

DROP FUNCTION validate_search_arguments;

COMMENT ON FUNCTION project_on_language_axis IS NULL;

DROP FUNCTION project_on_language_axis;

COMMENT ON TYPE search_context IS NULL;

DROP TYPE search_context;

COMMENT ON TYPE search_filter IS NULL;

DROP TYPE search_filter;

COMMENT ON FUNCTION has_hnsw_index IS NULL;

DROP FUNCTION has_hnsw_index;

COMMENT ON FUNCTION build_category_predicate IS NULL;

DROP FUNCTION build_category_predicate;

COMMENT ON FUNCTION build_hnsw_index_name IS NULL;

DROP FUNCTION build_hnsw_index_name;

COMMENT ON FUNCTION build_index_key IS NULL;

DROP FUNCTION build_index_key;

COMMENT ON FUNCTION build_index_expression IS NULL;

DROP FUNCTION build_index_expression;

COMMENT ON FUNCTION sync_lsh_page IS NULL;

DROP FUNCTION sync_lsh_page;

COMMENT ON FUNCTION start_lsh_build IS NULL;

DROP FUNCTION start_lsh_build;

COMMENT ON FUNCTION propose_lsh_center IS NULL;

DROP FUNCTION propose_lsh_center;

DROP TRIGGER "Delete hash" ON embeddings;

DROP TRIGGER "Maintain hash" ON embeddings;

DROP TRIGGER "Add hash" ON embeddings;

COMMENT ON FUNCTION sync_lsh_hash IS NULL;

DROP FUNCTION sync_lsh_hash;

COMMENT ON FUNCTION store_lsh_hash IS NULL;

DROP FUNCTION store_lsh_hash;

COMMENT ON FUNCTION compute_lsh_hash IS NULL;

DROP FUNCTION compute_lsh_hash;

COMMENT ON FUNCTION pin_model IS NULL;

DROP FUNCTION pin_model;

COMMENT ON FUNCTION check_model_coverage IS NULL;

DROP FUNCTION check_model_coverage;

COMMENT ON FUNCTION activate_model IS NULL;

DROP FUNCTION activate_model;

COMMENT ON FUNCTION delete_embedding_page IS NULL;

DROP FUNCTION delete_embedding_page;

COMMENT ON FUNCTION enqueue_page IS NULL;

DROP FUNCTION enqueue_page;

COMMENT ON FUNCTION register_initial_model IS NULL;

DROP FUNCTION register_initial_model;

DROP TRIGGER "Reset statistics" ON tickets;

DROP TRIGGER "Refresh calibration" ON embeddings;

DROP TRIGGER "Refresh statistics" ON tickets;

COMMENT ON FUNCTION refresh_statistics_at_commit IS NULL;

DROP FUNCTION refresh_statistics_at_commit;

COMMENT ON FUNCTION is_calibration_check_due IS NULL;

DROP FUNCTION is_calibration_check_due;

COMMENT ON FUNCTION is_refresh_due IS NULL;

DROP FUNCTION is_refresh_due;

COMMENT ON FUNCTION get_min_refresh_interval IS NULL;

DROP FUNCTION get_min_refresh_interval;

COMMENT ON FUNCTION list_boilerplate IS NULL;

DROP FUNCTION list_boilerplate;

COMMENT ON FUNCTION learn_from_pending_tickets IS NULL;

DROP FUNCTION learn_from_pending_tickets;

COMMENT ON FUNCTION sample_pending_tickets IS NULL;

DROP FUNCTION sample_pending_tickets;

COMMENT ON FUNCTION refresh_boilerplate IS NULL;

DROP FUNCTION refresh_boilerplate;

COMMENT ON FUNCTION get_boilerplate_sample IS NULL;

DROP FUNCTION get_boilerplate_sample;

COMMENT ON FUNCTION get_sampling_interval IS NULL;

DROP FUNCTION get_sampling_interval;

COMMENT ON FUNCTION replace_boilerplate IS NULL;

DROP FUNCTION replace_boilerplate;

COMMENT ON FUNCTION learn_closing_notes IS NULL;

DROP FUNCTION learn_closing_notes;

COMMENT ON FUNCTION learn_problem_boilerplate IS NULL;

DROP FUNCTION learn_problem_boilerplate;

COMMENT ON FUNCTION is_incoherent IS NULL;

DROP FUNCTION is_incoherent;

COMMENT ON FUNCTION measure_cohesion IS NULL;

DROP FUNCTION measure_cohesion;

COMMENT ON FUNCTION reindex_page IS NULL;

DROP FUNCTION reindex_page;

COMMENT ON FUNCTION reindex_next_page IS NULL;

DROP FUNCTION reindex_next_page;

COMMENT ON FUNCTION schedule_reindex IS NULL;

DROP FUNCTION schedule_reindex;

COMMENT ON FUNCTION compute_boilerplate_checksum IS NULL;

DROP FUNCTION compute_boilerplate_checksum;

COMMENT ON FUNCTION refresh_statistics IS NULL;

COMMENT ON FUNCTION refresh_stale_statistics IS NULL;

DROP FUNCTION refresh_stale_statistics;

COMMENT ON FUNCTION count_ticket_changes IS NULL;

DROP FUNCTION count_ticket_changes;

COMMENT ON FUNCTION count_pending_ticket_changes IS NULL;

DROP FUNCTION count_pending_ticket_changes;

COMMENT ON FUNCTION refresh_term_statistics IS NULL;

DROP FUNCTION refresh_term_statistics;

COMMENT ON FUNCTION calibrate_stale_models IS NULL;

DROP FUNCTION calibrate_stale_models;

COMMENT ON FUNCTION calibrate_model IS NULL;

DROP FUNCTION calibrate_model;

COMMENT ON FUNCTION summarize_vectors IS NULL;

DROP FUNCTION summarize_vectors;

COMMENT ON FUNCTION scale_vector IS NULL;

DROP FUNCTION scale_vector;

COMMENT ON FUNCTION get_max_counted_vectors IS NULL;

DROP FUNCTION get_max_counted_vectors;

COMMENT ON FUNCTION get_reference_stddev IS NULL;

DROP FUNCTION get_reference_stddev;

COMMENT ON FUNCTION complete_embedding_request IS NULL;

DROP FUNCTION complete_embedding_request;

COMMENT ON FUNCTION take_embedding_requests IS NULL;

DROP FUNCTION take_embedding_requests;

COMMENT ON FUNCTION await_embedding IS NULL;

DROP FUNCTION await_embedding;

COMMENT ON FUNCTION request_embedding IS NULL;

DROP FUNCTION request_embedding;

COMMENT ON FUNCTION get_requester IS NULL;

DROP FUNCTION get_requester;

COMMENT ON FUNCTION delete_expired_requests IS NULL;

DROP FUNCTION delete_expired_requests;

COMMENT ON FUNCTION release_queue_item IS NULL;

DROP FUNCTION release_queue_item;

COMMENT ON FUNCTION claim_queue_items IS NULL;

DROP FUNCTION claim_queue_items;

COMMENT ON FUNCTION save_tickets IS NULL;

DROP FUNCTION save_tickets;

COMMENT ON FUNCTION store_vectors IS NULL;

DROP FUNCTION store_vectors;

COMMENT ON FUNCTION delete_orphaned_rows IS NULL;

DROP FUNCTION delete_orphaned_rows;

COMMENT ON FUNCTION repair_tickets IS NULL;

DROP FUNCTION repair_tickets;

COMMENT ON FUNCTION list_incomplete_tickets IS NULL;

DROP FUNCTION list_incomplete_tickets;

DROP TRIGGER "Maintain ticket rows" ON tickets;

COMMENT ON FUNCTION sync_ticket_rows IS NULL;

DROP FUNCTION sync_ticket_rows;

COMMENT ON FUNCTION rebuild_ticket_rows IS NULL;

DROP FUNCTION rebuild_ticket_rows;

COMMENT ON FUNCTION is_schema_replicated IS NULL;

DROP FUNCTION is_schema_replicated;

COMMENT ON FUNCTION delete_referencing_rows IS NULL;

DROP FUNCTION delete_referencing_rows;

COMMENT ON FUNCTION delete_queries_from IS NULL;

COMMENT ON FUNCTION requeue_ticket IS NULL;

DROP FUNCTION requeue_ticket;

COMMENT ON FUNCTION enqueue_ticket IS NULL;

DROP FUNCTION enqueue_ticket;

COMMENT ON FUNCTION compute_query_terms IS NULL;

DROP FUNCTION compute_query_terms;

COMMENT ON FUNCTION translate_query IS NULL;

DROP FUNCTION translate_query;

COMMENT ON FUNCTION get_term_frequency IS NULL;

DROP FUNCTION get_term_frequency;

COMMENT ON FUNCTION expand_query IS NULL;

DROP FUNCTION expand_query;

COMMENT ON FUNCTION expand_compound_word IS NULL;

DROP FUNCTION expand_compound_word;

COMMENT ON FUNCTION compute_keyword_row IS NULL;

DROP FUNCTION compute_keyword_row;

COMMENT ON FUNCTION compute_term_weights IS NULL;

DROP FUNCTION compute_term_weights;

COMMENT ON FUNCTION collect_terms IS NULL;

DROP FUNCTION collect_terms;

COMMENT ON FUNCTION append_terms IS NULL;

DROP FUNCTION append_terms;

COMMENT ON TYPE term_frequencies IS NULL;

DROP TYPE term_frequencies;

COMMENT ON FUNCTION subtract_lines IS NULL;

DROP FUNCTION subtract_lines;

COMMENT ON FUNCTION extract_comment_text IS NULL;

DROP FUNCTION extract_comment_text;

COMMENT ON FUNCTION hash_id_forms IS NULL;

DROP FUNCTION hash_id_forms;

COMMENT ON FUNCTION generate_id_forms IS NULL;

DROP FUNCTION generate_id_forms;

COMMENT ON FUNCTION normalize_ticket_id IS NULL;

DROP FUNCTION normalize_ticket_id;

COMMENT ON FUNCTION hash_compound_variants IS NULL;

DROP FUNCTION hash_compound_variants;

COMMENT ON FUNCTION hash_compound_prefix IS NULL;

DROP FUNCTION hash_compound_prefix;

COMMENT ON FUNCTION hash_infix IS NULL;

DROP FUNCTION hash_infix;

COMMENT ON FUNCTION hash_identifier_variants IS NULL;

DROP FUNCTION hash_identifier_variants;

COMMENT ON FUNCTION split_identifiers IS NULL;

DROP FUNCTION split_identifiers;

COMMENT ON FUNCTION hash_part_pair IS NULL;

DROP FUNCTION hash_part_pair;

COMMENT ON FUNCTION extract_code_stem IS NULL;

DROP FUNCTION extract_code_stem;

COMMENT ON FUNCTION get_joiner_characters IS NULL;

DROP FUNCTION get_joiner_characters;

COMMENT ON FUNCTION hash_variant IS NULL;

DROP FUNCTION hash_variant;

COMMENT ON FUNCTION count_terms IS NULL;

DROP FUNCTION count_terms;

COMMENT ON FUNCTION hash_word IS NULL;

DROP FUNCTION hash_word;

COMMENT ON FUNCTION hash_complex_word IS NULL;

DROP FUNCTION hash_complex_word;

COMMENT ON FUNCTION hash_lowercase_word IS NULL;

DROP FUNCTION hash_lowercase_word;

COMMENT ON FUNCTION hash_category IS NULL;

DROP FUNCTION hash_category;

COMMENT ON FUNCTION hash_term IS NULL;

DROP FUNCTION hash_term;

COMMENT ON FUNCTION get_term_space_size IS NULL;

DROP FUNCTION get_term_space_size;

COMMENT ON FUNCTION look_up_word IS NULL;

DROP FUNCTION look_up_word;

COMMENT ON FUNCTION build_glossary IS NULL;

DROP FUNCTION build_glossary;

COMMENT ON FUNCTION get_glossary_source IS NULL;

DROP FUNCTION get_glossary_source;

COMMENT ON FUNCTION restore_accents IS NULL;

COMMENT ON FUNCTION refresh_spellings IS NULL;

DROP FUNCTION refresh_spellings;

COMMENT ON FUNCTION prepare_query IS NULL;

DROP FUNCTION prepare_query;

COMMENT ON FUNCTION compute_problem_digest IS NULL;

DROP FUNCTION compute_problem_digest;

COMMENT ON FUNCTION compute_text_digest IS NULL;

DROP FUNCTION compute_text_digest;

COMMENT ON FUNCTION build_embedding_text IS NULL;

DROP FUNCTION build_embedding_text;

COMMENT ON FUNCTION compute_fix_stems IS NULL;

DROP FUNCTION compute_fix_stems;

COMMENT ON FUNCTION extract_fix_sentences IS NULL;

DROP FUNCTION extract_fix_sentences;

COMMENT ON FUNCTION is_closing_note IS NULL;

DROP FUNCTION is_closing_note;

COMMENT ON FUNCTION find_ticket_reference IS NULL;

DROP FUNCTION find_ticket_reference;

COMMENT ON FUNCTION extract_stems IS NULL;

DROP FUNCTION extract_stems;

COMMENT ON FUNCTION get_action_stems IS NULL;

DROP FUNCTION get_action_stems;

COMMENT ON FUNCTION get_closing_vocabulary IS NULL;

DROP FUNCTION get_closing_vocabulary;

COMMENT ON FUNCTION join_problem IS NULL;

DROP FUNCTION join_problem;

COMMENT ON FUNCTION extract_problem IS NULL;

DROP FUNCTION extract_problem;

COMMENT ON FUNCTION clean_problem IS NULL;

DROP FUNCTION clean_problem;

COMMENT ON FUNCTION remove_wrapping IS NULL;

DROP FUNCTION remove_wrapping;

COMMENT ON FUNCTION remove_learned_boilerplate IS NULL;

DROP FUNCTION remove_learned_boilerplate;

COMMENT ON FUNCTION split_segments IS NULL;

DROP FUNCTION split_segments;

COMMENT ON FUNCTION hash_segment IS NULL;

DROP FUNCTION hash_segment;

COMMENT ON FUNCTION is_field_label IS NULL;

DROP FUNCTION is_field_label;

COMMENT ON FUNCTION get_lead_in IS NULL;

DROP FUNCTION get_lead_in;

COMMENT ON FUNCTION get_cleaning_limit IS NULL;

DROP FUNCTION get_cleaning_limit;

COMMENT ON FUNCTION has_word IS NULL;

DROP FUNCTION has_word;

COMMENT ON FUNCTION to_plain_text IS NULL;

DROP FUNCTION to_plain_text;

COMMENT ON FUNCTION mask_secrets IS NULL;

DROP FUNCTION mask_secrets;

COMMENT ON FUNCTION mask_labeled_value IS NULL;

DROP FUNCTION mask_labeled_value;

COMMENT ON FUNCTION is_secret_value IS NULL;

DROP FUNCTION is_secret_value;

COMMENT ON FUNCTION get_secret_label_pattern IS NULL;

DROP FUNCTION get_secret_label_pattern;

COMMENT ON FUNCTION apply_mail_rules IS NULL;

DROP FUNCTION apply_mail_rules;

COMMENT ON FUNCTION clean_form_line IS NULL;

DROP FUNCTION clean_form_line;

COMMENT ON FUNCTION remove_subject_prefixes IS NULL;

DROP FUNCTION remove_subject_prefixes;

COMMENT ON FUNCTION is_header_line IS NULL;

DROP FUNCTION is_header_line;

COMMENT ON FUNCTION starts_signature IS NULL;

DROP FUNCTION starts_signature;

COMMENT ON FUNCTION is_prose IS NULL;

DROP FUNCTION is_prose;

COMMENT ON FUNCTION is_contact_line IS NULL;

DROP FUNCTION is_contact_line;

COMMENT ON FUNCTION clean_sentence IS NULL;

DROP FUNCTION clean_sentence;

COMMENT ON FUNCTION split_clauses IS NULL;

DROP FUNCTION split_clauses;

COMMENT ON FUNCTION split_sentences IS NULL;

DROP FUNCTION split_sentences;

COMMENT ON FUNCTION split_at_marks IS NULL;

DROP FUNCTION split_at_marks;

COMMENT ON FUNCTION mark_after IS NULL;

DROP FUNCTION mark_after;

COMMENT ON FUNCTION is_courtesy IS NULL;

DROP FUNCTION is_courtesy;

COMMENT ON FUNCTION count_disclaimer_cues IS NULL;

DROP FUNCTION count_disclaimer_cues;

COMMENT ON FUNCTION get_sign_off_pattern IS NULL;

DROP FUNCTION get_sign_off_pattern;

COMMENT ON FUNCTION get_greeting_pattern IS NULL;

DROP FUNCTION get_greeting_pattern;

COMMENT ON FUNCTION get_name_pattern IS NULL;

DROP FUNCTION get_name_pattern;

COMMENT ON FUNCTION remove_filler_words IS NULL;

DROP FUNCTION remove_filler_words;

COMMENT ON FUNCTION is_filler IS NULL;

DROP FUNCTION is_filler;

COMMENT ON FUNCTION get_filler_vocabulary IS NULL;

DROP FUNCTION get_filler_vocabulary;

COMMENT ON FUNCTION is_in_vocabulary IS NULL;

DROP FUNCTION is_in_vocabulary;

COMMENT ON FUNCTION build_vocabulary IS NULL;

DROP FUNCTION build_vocabulary;

COMMENT ON FUNCTION is_hungarian IS NULL;

DROP FUNCTION is_hungarian;

COMMENT ON FUNCTION split_words IS NULL;

DROP FUNCTION split_words;

COMMENT ON FUNCTION get_word_characters IS NULL;

DROP FUNCTION get_word_characters;

COMMENT ON FUNCTION fold_text IS NULL;

DROP FUNCTION fold_text;

COMMENT ON FUNCTION remove_accents IS NULL;

DROP FUNCTION remove_accents;

COMMENT ON FUNCTION strip_markup IS NULL;

DROP FUNCTION strip_markup;

COMMENT ON FUNCTION decode_html_entities IS NULL;

DROP FUNCTION decode_html_entities;

COMMENT ON FUNCTION fold_case IS NULL;

DROP FUNCTION fold_case;

COMMENT ON FUNCTION compose_characters IS NULL;

DROP FUNCTION compose_characters;

COMMENT ON FUNCTION break_combining_runs IS NULL;

DROP FUNCTION break_combining_runs;

COMMENT ON FUNCTION check_trigger_table IS NULL;

DROP FUNCTION check_trigger_table;

COMMENT ON FUNCTION check_privilege IS NULL;

DROP FUNCTION check_privilege;

COMMENT ON COLUMN hit.vote_bonus IS NULL;

COMMENT ON COLUMN hit.duplicate_bonus IS NULL;

COMMENT ON COLUMN hit.fix_penalty IS NULL;

COMMENT ON COLUMN hit.same_fix_ids IS NULL;

COMMENT ON COLUMN hit.has_fix IS NULL;

COMMENT ON COLUMN hit.language_bonus IS NULL;

COMMENT ON COLUMN hit.strong IS NULL;

COMMENT ON COLUMN hit.age_penalty IS NULL;

COMMENT ON COLUMN hit.keyword_bonus IS NULL;

COMMENT ON COLUMN hit.keyword_match IS NULL;

COMMENT ON COLUMN hit.score IS NULL;

COMMENT ON TYPE hit IS NULL;

COMMENT ON COLUMN removals.phrase_checksums IS NULL;

COMMENT ON COLUMN removals.created_at IS NULL;

COMMENT ON COLUMN removals.deleted_at IS NULL;

COMMENT ON TABLE removals IS NULL;

COMMENT ON COLUMN embedding_requests.query IS NULL;

COMMENT ON TABLE embedding_requests IS NULL;

COMMENT ON TABLE import_mappings IS NULL;

COMMENT ON COLUMN labels.leased_by IS NULL;

COMMENT ON COLUMN labels.pooled IS NULL;

COMMENT ON TABLE labels IS NULL;

COMMENT ON COLUMN query_embeddings.signature IS NULL;

COMMENT ON TABLE query_embeddings IS NULL;

COMMENT ON COLUMN queries.text_hash IS NULL;

COMMENT ON TABLE queries IS NULL;

COMMENT ON COLUMN ranking.ef_search IS NULL;

COMMENT ON TABLE ranking IS NULL;

COMMENT ON COLUMN collection.change_count IS NULL;

COMMENT ON COLUMN collection.sample_checksum IS NULL;

COMMENT ON COLUMN collection.unlearned_count IS NULL;

COMMENT ON COLUMN collection.reindex_after IS NULL;

COMMENT ON TABLE boilerplate_patterns IS NULL;

COMMENT ON COLUMN boilerplate.kind IS NULL;

COMMENT ON TABLE boilerplate IS NULL;

COMMENT ON TABLE spellings IS NULL;

COMMENT ON COLUMN term_statistics.high_weight_count IS NULL;

COMMENT ON TABLE term_statistics IS NULL;

COMMENT ON COLUMN keywords.is_hungarian IS NULL;

COMMENT ON COLUMN keywords.fix_reference IS NULL;

COMMENT ON COLUMN keywords.fix_stems IS NULL;

COMMENT ON COLUMN keywords.problem_digest IS NULL;

COMMENT ON COLUMN keywords.terms IS NULL;

COMMENT ON COLUMN lsh_hashes.hash IS NULL;

COMMENT ON TABLE lsh_hashes IS NULL;

COMMENT ON VIEW queue IS NULL;

COMMENT ON COLUMN embeddings.due_at IS NULL;

COMMENT ON COLUMN embeddings.digest IS NULL;

COMMENT ON COLUMN embeddings.is_supplied IS NULL;

COMMENT ON COLUMN embeddings.embedding IS NULL;

COMMENT ON TABLE embeddings IS NULL;

COMMENT ON COLUMN models.is_lsh_ready IS NULL;

COMMENT ON COLUMN models.lsh_center IS NULL;

COMMENT ON COLUMN models.probe IS NULL;

COMMENT ON COLUMN models.endpoint IS NULL;

COMMENT ON COLUMN models.revision IS NULL;

COMMENT ON COLUMN models.language_midpoint IS NULL;

COMMENT ON COLUMN models.mean_cosine IS NULL;

COMMENT ON COLUMN models.cosine_stddev IS NULL;

COMMENT ON COLUMN models.sample_size IS NULL;

COMMENT ON TABLE models IS NULL;

COMMENT ON COLUMN tickets.attributes IS NULL;

COMMENT ON TABLE tickets IS NULL;
