"""A partial tokenizer gives the same tokens as the complete one."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from ticketsearch.encoders.openvino.bpe_merges import drop_unreachable_merges
from ticketsearch.encoders.openvino.partial_tokenizer import build_partial_tokenizer, save_vocabulary

WORDS = [
    "nyomtató",
    "Nyomtatás",
    "printer",
    "prints",
    "jelszó",
    "aaaa",
    "809",
    "😀",
    "<end>",
    " ",
    "\n",
    "\0",
]


@pytest.fixture(scope="module")
def tokenizer_directory(tmp_path_factory):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    tokenizer.train_from_iterator([first + second for first in WORDS for second in WORDS], trainer)
    tokenizer.add_special_tokens(["<end>"])
    special_tokens = [("<end>", tokenizer.token_to_id("<end>"))]
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=special_tokens)
    tokenizer.enable_truncation(16)
    directory = tmp_path_factory.mktemp("tokenizer #1?")
    tokenizer.save(str(directory / "tokenizer.json"))
    save_vocabulary(directory, drop_unreachable_merges(directory / "tokenizer.json"))
    return directory


@given(parts=st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=12))
@example(parts=["printer "] * 20)
def test_tokens_equal_complete_tokenizer(tokenizer_directory, parts):
    text = "".join(parts)
    complete = Tokenizer.from_file(str(tokenizer_directory / "tokenizer.json"))
    assert build_partial_tokenizer(tokenizer_directory, text).encode(text).ids == complete.encode(text).ids


def test_no_tokenizer_for_long_word_or_without_vocabulary(tokenizer_directory, tmp_path):
    assert build_partial_tokenizer(tokenizer_directory, "a" * 1000) is None
    assert build_partial_tokenizer(tmp_path, "printer") is None
