"""Static embedding models (model2vec, Word2Vec, GloVe): a text's vector is the mean of its token vectors."""

import hashlib
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from ticketsearch.encoders.base import INPUT_TYPES
from ticketsearch.encoders.manifest import ModelManifest
from ticketsearch.encoders.names import MAX_DIMENSIONS
from ticketsearch.errors import ModelError

UNKNOWN_TOKEN = "[UNK]"


class StaticModel:
    def __init__(self, directory: Path, dimensions: int) -> None:
        self._embeddings = np.asarray(np.memmap(directory / "embeddings.bin", np.float32, "r")).reshape(
            -1, dimensions
        )
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))

    def run(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        return [self._embed_text(text) for text in texts]

    def _embed_text(self, text: str) -> NDArray[np.float32]:
        total: NDArray[np.float32] = self._embeddings[
            self._tokenizer.encode(text, add_special_tokens=False).ids
        ].sum(0)
        if total.any():
            return total
        # All tokens are unknown. A random vector seeded by the text is nearly orthogonal to any other.
        seed = int.from_bytes(hashlib.sha256(text.encode()).digest())
        return np.random.default_rng(seed).standard_normal(len(total), np.float32)


def convert_word_vectors(path: Path, directory: Path) -> ModelManifest:
    """Convert a Word2Vec or GloVe text file at `path` into a static model in `directory`.

    Of words that differ only in case, the first is kept, since these files are sorted by frequency.

    Raises:
        ModelError: The file is empty or malformed.
    """
    words = {UNKNOWN_TOKEN: 0}
    with (directory / "embeddings.bin").open("wb") as output_file:
        for word, vector in _read_word_vectors(path):
            if len(words) == 1:
                output_file.write(bytes(vector.nbytes))
            if (word := unicodedata.normalize("NFC", word).lower()) not in words:
                words[word] = len(words)
                output_file.write(vector.tobytes())
    if len(words) == 1:
        raise ModelError(f"The file {path} contains no word vectors.")
    tokenizer = Tokenizer(models.WordLevel(words, UNKNOWN_TOKEN))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.save(str(directory / "tokenizer.json"), pretty=False)
    return ModelManifest(
        name=str(path),
        runtime="static",
        dimensions=len(vector),
        prompts=dict.fromkeys(INPUT_TYPES, ""),
        subdirectories=dict.fromkeys(INPUT_TYPES, "."),
    )


def _read_word_vectors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    dimensions = 0
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if not (fields := line.split()):
                continue
            if not dimensions and len(fields) == 2 and all(field.isdigit() for field in fields):
                dimensions = int(fields[1])  # Word2Vec's header; GloVe has none
                continue
            dimensions = dimensions or len(fields) - 1
            try:
                vector = np.array(fields[-dimensions:], np.float32)
                if len(fields) <= dimensions or dimensions > MAX_DIMENSIONS or not np.isfinite(vector).all():
                    raise ValueError
            except ValueError:
                raise ModelError(
                    f"Line {line_number:,} of {path} is not a word and its vector. "
                    "A model is a directory, or a Word2Vec or GloVe file in text form."
                ) from None
            yield b" ".join(fields[:-dimensions]).decode("utf-8-sig", "replace"), vector
