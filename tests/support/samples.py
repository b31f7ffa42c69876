"""Sample data and small helpers that many tests share."""

import re
import time
from pathlib import Path

import numpy as np
from sqlalchemy import text

from tests.support.embedding_server import compute_word_vector
from ticketsearch import Ticket
from ticketsearch.demo import load_demo_tickets

ROOT = Path(__file__).parents[2]
BAG_OF_WORDS_MODEL = "openai:bag:32"  # served by the `embedding_server` fixture


def make_ticket(id, title="A ticket", **fields):
    return Ticket(id=id, title=title, **{"status": "solved", **fields})


def save_demo_tickets(tickets):
    tickets.save_all(load_demo_tickets())


def get_ids(hits):
    return [hit.ticket.id for hit in hits]


def embed_words(text, model=BAG_OF_WORDS_MODEL):
    _, name, dimensions = model.split(":")
    return compute_word_vector(text, int(dimensions), name)


def generate_vectors(count, dimensions, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dimensions))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)
    return result


def read_code_blocks(page, language):
    """Return a documentation page's fenced code blocks in language."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def capture_plans(session, search, *arguments, **options):
    """Return the plans of every statement that search executes, including those inside functions."""
    plans = []
    driver = session.connection().connection.driver_connection
    driver.add_notice_handler(handler := lambda notice: plans.append(notice.message_primary))
    session.execute(text("LOAD 'auto_explain'"))
    for name, value in {"log_min_duration": 0, "log_nested_statements": "on", "log_level": "notice"}.items():
        session.execute(text(f"SET LOCAL auto_explain.{name} = {value}"))
    search(*arguments, **options)
    session.rollback()
    driver.remove_notice_handler(handler)
    return "\n".join(plans)
