"""Prunes a BPE tokenizer's merge list, which halves its load time."""

import json
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import Any


def drop_unreachable_merges(path: Path) -> dict[str, Any] | None:
    """Keep one merge per token in the tokenizer.json at `path`. Tokenization is unchanged.

    Some tokenizers list every binary split of each token. The merges that form a token are applied in
    the same order in any context, so only one of those splits is reachable.

    Returns the new content of the file, or None if it is not a plain BPE tokenizer and is left as it is.
    """
    tokenizer: dict[str, Any] = json.loads(path.read_bytes())
    model = tokenizer["model"]
    unsupported_options = (
        "dropout",
        "continuing_subword_prefix",
        "end_of_word_suffix",
        "byte_fallback",
        "unk_token",
    )
    if model["type"] != "BPE" or any(map(model.get, unsupported_options)):
        return None
    ranks = {tuple(pair): rank for rank, pair in enumerate(model["merges"])}
    reachable_merges = set()
    for token in model["vocab"]:
        parts = list(token)
        while len(parts) > 2:
            rank, index = min((ranks.get(pair, inf), index) for index, pair in enumerate(pairwise(parts)))
            if rank == inf:
                break
            parts[index : index + 2] = [parts[index] + parts[index + 1]]
        reachable_merges.add(tuple(parts))
    model["merges"] = [pair for pair in model["merges"] if tuple(pair) in reachable_merges]
    path.write_bytes(json.dumps(tokenizer, ensure_ascii=False).encode())
    return tokenizer
