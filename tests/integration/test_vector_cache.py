"""Repeated queries and ticket texts are embedded once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import BAG_OF_WORDS_MODEL, embed_words, make_ticket
from ticketsearch.encoders import Encoder, VectorCache
from ticketsearch.worker import Worker


class RecordingEncoder(Encoder):
    name, dimensions = "recording", 32

    def _encode(self, texts, input_type):
        self.inputs += texts
        return [embed_words(text) for text in texts]


@given(batches=st.lists(st.lists(st.sampled_from("abcdef"), min_size=1, max_size=5), max_size=8))
def test_cache_returns_right_vectors_and_evicts_least_recently_used(batches):
    cache, encoder, history = VectorCache(3), RecordingEncoder(), []
    for texts in batches:
        encoder.inputs = []
        vectors = cache.encode(encoder, 1, texts, "query")
        assert vectors == pytest.approx(np.array([embed_words(text) for text in texts]), abs=1e-6)
        assert set(encoder.inputs) == set(texts) - set(list(dict.fromkeys(reversed(history)))[:3])
        vectors[:] = 0  # must not change the cache
        history += texts


@pytest.mark.model(BAG_OF_WORDS_MODEL)
def test_repeated_texts_reach_the_model_once(tickets, session, engine, embedding_server):
    tickets.save_all([make_ticket(str(number), "disk full") for number in range(6)], defer=True)
    session.commit()
    assert Worker(engine, batch=2).drain() == 6
    for options in ({}, {"offset": 2}, {"status": "any"}):
        assert tickets.search("disk", 2, **options)[0].cosine > 0.5
    assert [request["input"] for request in embedding_server.requests] == [["disk full"], ["disk"]]
