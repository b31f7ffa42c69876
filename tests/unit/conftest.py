"""Fixtures of the tests that need no database."""

from functools import partial

import pytest

from tests.support.export_files import parse_export


@pytest.fixture
def read_export(tmp_path):
    """`parse_export` in the test's temporary directory."""
    return partial(parse_export, tmp_path)
