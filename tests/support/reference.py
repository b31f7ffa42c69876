"""A reference implementation of the BM25 in docs/ranking.md, on strings and without SQL."""

import math
import re
import unicodedata
from collections import Counter
from itertools import pairwise, zip_longest

import numpy as np

TITLE_WEIGHT = 5
RESOLUTION_WEIGHT = 0.5
K1, B, AVERAGE_LENGTH = 2, 0.9, 200
QUERY_K1 = 8  # saturation of the query's term frequencies
MAX_EXPANDED_LENGTH = 200
HUNGARIAN_WORDS = "nem|hogy|nincs|tudok|tudom|kell|egy|vagy|hiba|csak|mert|megy"
ENGLISH_WORDS = "the|and|to|of|in|on|for|with|not|when|my|from|after|you|cannot"


def remove_accents(text):
    return "".join(c for c in unicodedata.normalize("NFKD", text or "") if not unicodedata.combining(c))


def split_words(text):
    return re.findall(r"[0-9A-Za-z]+", remove_accents(text))


def generate_terms(word):
    """Yield the prefixes of `word` and of its camelCase parts. Words with digits are not truncated."""
    parts = re.split(r"(?<=[a-z])(?=[A-Z])", word)
    for part in [word, *parts] if len(parts) > 1 else [word]:
        part = part.lower()
        yield from [part] if len(part) <= 4 or re.search(r"\d", part) else [part[:8], part[:4]]


def compute_term_frequencies(title, description, resolution=None):
    """Return each term's frequency, weighted by field and by position in `description`."""
    first_index = 1 if re.match(r"[^0-9A-Za-z]", remove_accents(description)) else 0
    weighted_words = [
        *((word, TITLE_WEIGHT) for word in split_words(title)),
        *(
            (word, 0.5 + 60 / (40 + index))
            for index, word in enumerate(split_words(description), first_index)
        ),
        *((word, RESOLUTION_WEIGHT) for word in split_words(resolution)),
    ]
    frequencies = Counter()
    for word, weight in weighted_words:
        for term in generate_terms(word):
            frequencies[term] += weight
    return frequencies


def is_hungarian(text):
    """Return True, False for English, or None."""
    accent_ratio = len(re.findall("[\u00c0-\u017f]", text)) / (len(text) + 1)
    if accent_ratio >= 0.06 or re.search(rf"(?i)(^| )({HUNGARIAN_WORDS})[ .,!?]", text + " "):
        return True
    if re.search(rf"(?i)(^| )({ENGLISH_WORDS}) ", text + " "):
        return False
    return True if accent_ratio >= 0.02 else None


def extract_code_stem(word):
    patterns = r"0x([0-9a-f]{4,})", r"[a-z]{1,5}(\d{4,})", r"([a-z]+\d{2,}|\d{3,})[a-z]{1,4}"
    return next((match[1] for pattern in patterns if (match := re.fullmatch(pattern, word))), None)


def generate_part_pairs(text):
    """Yield the adjacent parts of each identifier, and whether a hyphen joins them at its start."""
    for token in re.findall(r"[a-z0-9]+(?:[-._:@/\\][a-z0-9]+)+", remove_accents(text).lower()):
        for part, next_part in pairwise(re.split(r"[^a-z0-9]", token)):
            yield part, next_part, token.startswith(f"{part}-{next_part[0]}")


def collect_variants(text, has_compounds):
    """Return the other spellings under which `text` is indexed, as (kind, letters)."""
    variants = set()
    for part, next_part, is_hyphenated in generate_part_pairs(text):
        variants.add(("pair", f"{part.lstrip('v')} {next_part}"))
        if is_hyphenated and len(part) <= 4 and len(next_part) > 1:
            terms = list(generate_terms(part + next_part))
            variants.update(("variant", term) for term in terms[: 1 if len(part) == 4 else 2])
    for word in map(str.lower, split_words(text)):
        if stem := extract_code_stem(word):
            variants.add(("variant", stem))
        if has_compounds and word.isalpha() and len(word) >= 7:
            variants.update(("infix", word[start : start + 5]) for start in range(3, len(word) - 3))
            variants.update([("prefix", word[:5])] if len(word) >= 8 else [])
    return variants


def expand_query(query):
    """Yield each additional term of `query`, with the word that it stands for and its relative weight."""
    words = [word.lower() for word in split_words(query)]
    for word, next_word in zip_longest(words, words[1:], fillvalue=""):
        if len(word) >= 3:
            yield from ((("variant", term), word, 1) for term in generate_terms(word))
        if stem := extract_code_stem(word):
            yield stem, word, 1
        if len(word) <= 5 and len(next_word) > 1:
            yield next(generate_terms(word + next_word)), word, 1.5
        if not word.isalpha() or is_hungarian(query) is False:
            continue
        if len(word) == 4:
            yield from ((("infix", word + letter), word, 0.75) for letter in ["", *"abehjknortu"])
        elif len(word) in (5, 6):
            yield ("infix", word[:5]), word, 1.5
        elif len(word) >= 7:
            yield from ((("infix", word[start : start + 5]), word, 0.75) for start in (0, 2))
        if 5 <= len(word) <= 7:
            yield ("prefix", word[:5]), word, 0.5
        yield from ((word[start : start + 8], word, 0.75) for start in range(3, len(word) - 4))
    for part, next_part, _ in generate_part_pairs(query):
        yield ("pair", f"{part.lstrip('v')} {next_part}"), next_part, 0.5


def compute_ticket_weights(ticket):
    frequencies = compute_term_frequencies(ticket.title, ticket.description, ticket.resolution)
    length_norm = K1 * (1 - B + B * frequencies.total() / AVERAGE_LENGTH)
    text = "\n".join(filter(None, (ticket.title, ticket.description, ticket.resolution)))
    language = is_hungarian(f"{ticket.title or ''} {ticket.description or ''}"[:300])
    has_compounds = len(text) < 300 if language is None else language
    frequencies.update(collect_variants(text, has_compounds))
    frequencies.update(dict.fromkeys(collect_variants(ticket.title, has_compounds), TITLE_WEIGHT - 1))
    return {term: frequency / (frequency + length_norm) for term, frequency in frequencies.items()}


def compute_keyword_matches(tickets, query):
    """Return each ticket's BM25 by id, as a fraction of the maximum for `query`."""
    documents = {ticket.id: compute_ticket_weights(ticket) for ticket in tickets}
    document_frequencies = Counter(term for document in documents.values() for term in document)

    def compute_idf(term):
        return math.log((len(documents) + 1) / (max(document_frequencies[term], 1) + 0.5))

    saturations = {
        term: frequency / (frequency + QUERY_K1)
        for term, frequency in compute_term_frequencies(*query.partition("\n")[::2]).items()
    }
    weights = {term: saturation * compute_idf(term) for term, saturation in saturations.items()}
    for term, word, factor in expand_query(query[:MAX_EXPANDED_LENGTH]):
        source = next(generate_terms(word))
        if term not in saturations and source in saturations:
            weight = factor * saturations[source] * min(compute_idf(source), compute_idf(term))
            weights[term] = max(weights.get(term, 0), weight)
    max_score = sum(weight for term, weight in weights.items() if term in saturations or term[0] == "pair")
    return {
        ticket_id: min(sum(weight * document.get(term, 0) for term, weight in weights.items()) / max_score, 1)
        for ticket_id, document in documents.items()
    }


def compute_language_bonuses(vectors, is_hungarian, query_vector):
    """Return the language bonus of each row of vectors, in a collection with both languages."""
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    query_vector = query_vector / np.linalg.norm(query_vector)
    hungarian_mean, english_mean = vectors[is_hungarian].mean(axis=0), vectors[~is_hungarian].mean(axis=0)
    axis = (hungarian_mean - english_mean) / np.linalg.norm(hungarian_mean - english_mean)
    midpoint = (hungarian_mean + english_mean) / 2
    return np.maximum(-((query_vector - midpoint) @ axis) * ((vectors - midpoint) @ axis), 0)
