"""Tokenizes a text without loading the whole BPE vocabulary, which takes longer than the rest of a search.

BPE can only produce substrings of a text's words. A tokenizer with just those tokens, and the merges that
form them, therefore gives the same result as the complete one.
"""

import json
import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

VOCABULARY_FILE = "vocabulary.sqlite"
# Beyond this many substrings, loading the complete tokenizer is about as fast.
MAX_SUBSTRING_COUNT = 200_000


def save_vocabulary(directory: Path, tokenizer: dict[str, Any]) -> None:
    """Write VOCABULARY_FILE for `tokenizer`, a parsed tokenizer.json with at most one merge per token."""
    model = tokenizer["model"]
    added_ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    alphabet = {token: token_id for token, token_id in model["vocab"].items() if len(token) == 1}
    skeleton = tokenizer | {"model": model | {"vocab": alphabet | added_ids, "merges": []}}
    merge_by_token = {left + right: (rank, len(left)) for rank, (left, right) in enumerate(model["merges"])}
    rows = sorted((*item, *merge_by_token.get(item[0], (None, None))) for item in model["vocab"].items())
    with closing(sqlite3.connect(directory / VOCABULARY_FILE)) as connection, connection:
        connection.execute("CREATE TABLE skeleton AS SELECT ? AS json", [json.dumps(skeleton)])
        connection.execute("CREATE TABLE tokens (token PRIMARY KEY, id, rank, left_length) WITHOUT ROWID")
        connection.executemany("INSERT INTO tokens VALUES (?, ?, ?, ?)", rows)


def build_partial_tokenizer(directory: Path, text: str) -> Tokenizer | None:
    """Return a tokenizer that is valid for `text` alone; None if `directory` or `text` does not allow one."""
    if not (path := directory / VOCABULARY_FILE).exists():
        return None
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        tokenizer = json.loads(connection.execute("SELECT json FROM skeleton").fetchone()[0])
        words = _split_words(tokenizer, text)
        if sum(len(word) ** 2 // 2 for word in words) > MAX_SUBSTRING_COUNT:
            return None
        substrings = {
            word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)
        }
        rows = connection.execute(
            "SELECT token, id, left_length FROM tokens"
            " WHERE token IN (SELECT value FROM json_each(?)) ORDER BY rank",
            [json.dumps(list(substrings))],
        ).fetchall()
    tokenizer["model"]["vocab"] |= {token: token_id for token, token_id, _ in rows}
    tokenizer["model"]["merges"] = [(token[:index], token[index:]) for token, _, index in rows if index]
    return Tokenizer.from_str(json.dumps(tokenizer))


def _split_words(skeleton: dict[str, Any], text: str) -> set[str]:
    """Return the normalized words of `text`. Without merges, `skeleton` yields one token per character."""
    tokenizer = Tokenizer.from_str(json.dumps(skeleton | {"truncation": None}))
    encoding = tokenizer.encode(text, add_special_tokens=False)
    words = groupby(zip(encoding.word_ids, encoding.tokens, strict=True), lambda pair: pair[0])
    return {"".join(token for _, token in word) for _, word in words}
