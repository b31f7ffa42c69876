"""The pytest plugin and its encoder, as an application's own test suite uses them."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.samples import read_code_blocks
from ticketsearch import InputError
from ticketsearch.encoders import load_encoder
from ticketsearch.testing import TEST_MODEL

MORE_TESTS = """
import sys
from sqlalchemy import create_engine, text

def test_commit(ticketsearch_repository, ticketsearch_session):
    ticketsearch_repository.save(Ticket(id="left over", title="x", status="open"))
    ticketsearch_session.commit()

def test_isolation(ticketsearch_url):
    with create_engine(ticketsearch_url).connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM ticketsearch.tickets")) == 0
    assert not {"torch", "openvino", "huggingface_hub"} & sys.modules.keys()
"""


@pytest.mark.one_server("the plugin creates databases on one server")
def test_documented_test_passes_in_isolation(cluster, ticketsearch_model, tmp_path):
    [example] = [
        block for block in read_code_blocks("docs/applications.md", "python") if "def test_" in block
    ]
    (tmp_path / "test_application.py").write_text(example + MORE_TESTS, "utf-8")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "ticketsearch.testing.plugin"],
        cwd=tmp_path,
        env=os.environ
        | {"TICKETSEARCH_TEST_DATABASE_URL": cluster.url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "3 passed" in result.stdout, result.stdout + result.stderr


def test_hashing_encoder_matches_words_and_prefixes():
    texts = ["Hálózati NYOMTATÓ", "halozati nyomtato", "nyomtatni hálózaton", "elfelejtett jelszó", "?"]
    query, *documents = load_encoder(TEST_MODEL).encode_queries(texts)
    assert np.array(documents) @ query == pytest.approx([1, 0.5, 0, 0], abs=0.2)
    with pytest.raises(InputError, match="hashing:DIMENSIONS"):
        load_encoder("hashing:large")
