"""Fault injection under concurrent writers, workers, searchers and an importer.

    python -m tests.soak --faults 100 --seed 1

The seed determines the faults and each writer's operations, but not their interleaving.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psycopg
from sqlalchemy.orm import Session

from tests.support.embedding_server import EmbeddingServer
from tests.support.samples import embed_words
from ticketsearch import DatabaseError, Ticket, TicketRepository, connect, index
from ticketsearch.admin import model_switch
from ticketsearch.database.embedded.server import EmbeddedServer
from ticketsearch.database.statements import translate_errors

MODELS = ("openai:first:16", "openai:second:24")
FAULTS = ("kill worker", "kill importer", "kill postgresql", "drop connections", "switch model")
SHARED_IDS = [f"shared-{n}" for n in range(12)]  # every writer writes these, to provoke deadlocks
IMPORT_SIZE = 3000
DEADLOCK_SQLSTATE = "40P01"


class Soak:
    def __init__(self, directory, seed):
        self.seed, self.server, self.import_path = seed, EmbeddedServer(directory), directory / "import.jsonl"
        connect().dispose()
        self.engine = connect(self.server.get_url(), pool_size=12)
        self.stop_event = threading.Event()
        self.counts, self.problems = Counter(), []
        # For each ticket, the last title that was acknowledged and any attempted since. None means deleted.
        self.valid_titles = {}
        self.log = (directory / "processes.log").open("w")
        self.processes = {}

    def inject_faults(self, fault_count):
        rng = random.Random(self.seed)
        for model in MODELS:
            model_switch.add_model(self.engine, model)
        index.enable(self.engine)
        self.start_process("worker 1"), self.start_process("worker 2"), self.start_process("importer")
        threads = [threading.Thread(target=self.run_client, args=(self.write_ticket, n)) for n in range(8)]
        threads += [threading.Thread(target=self.run_client, args=(self.check_search, n)) for n in (8, 9)]
        for thread in threads:
            thread.start()
        try:
            for number in range(fault_count):
                time.sleep(rng.uniform(0.5, 2.5))
                if number % len(FAULTS) == 0:
                    order = rng.sample(FAULTS, len(FAULTS))
                self.inject_fault(order[number % len(FAULTS)], rng)
        finally:
            self.stop_event.set()
            for thread in threads:
                thread.join()
        self.drain_queue()
        self.check_invariants()

    def start_process(self, name):
        arguments = ["worker", "--lease", "2", "--batch", "32"]
        if name == "importer":  # each run has new text for a third of the tickets
            run = self.counts["imports"] = self.counts["imports"] + 1
            self.imported_titles = {
                f"import-{n}": f"imported {n} run {(run + n) // 3}" for n in range(IMPORT_SIZE)
            }
            rows = (
                {"id": key, "title": title, "status": "solved"} for key, title in self.imported_titles.items()
            )
            self.import_path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            arguments = ["import", "--overwrite", str(self.import_path)]
        self.processes[name] = subprocess.Popen(
            [sys.executable, "-m", "ticketsearch", *arguments],
            env={**os.environ, "TICKETSEARCH_DATABASE_URL": self.server.get_url()},
            stdout=self.log,
            stderr=self.log,
        )

    def inject_fault(self, fault, rng):
        self.counts[fault] += 1
        if fault == "kill postgresql":
            postmaster_pid = int((self.server.data_directory / "postmaster.pid").read_text().split()[0])
            os.killpg(os.getpgid(postmaster_pid), signal.SIGKILL)
            time.sleep(0.1)
            self.server.start()
        elif fault == "drop connections":
            with psycopg.connect(self.server.get_url("postgres")) as connection:
                connection.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'ticketsearch'"
                )
        elif fault == "switch model":
            model_switch.switch_model(self.engine, MODELS[self.counts[fault] % 2], force=rng.random() < 0.5)
        else:
            name = "importer" if fault == "kill importer" else f"worker {rng.randint(1, 2)}"
            if name != "importer" and self.processes[name].poll() is not None:
                self.problems.append(f"{name} exited")
            self.processes[name].kill()
            self.processes[name].wait()
            self.start_process(name)

    def run_client(self, operation, number):
        rng = random.Random(f"{self.seed} {number}")
        while not self.stop_event.wait(0.15):
            try:
                operation(number, rng)
            except DatabaseError as error:
                self.counts["errors during outages"] += 1
                if error.sqlstate == DEADLOCK_SQLSTATE or (error.sqlstate or "08")[:2] not in ("08", "57"):
                    self.problems.append(f"{operation.__name__}: {error}")
            except Exception as error:
                self.problems.append(f"{operation.__name__}: {error!r}")

    def write_ticket(self, number, rng):
        ticket_id, method = (
            f"writer{number}-{rng.randrange(60)}",
            rng.choice(["save", "defer", "orm", "delete"]),
        )
        title = None if method == "delete" else f"ticket w{rng.randrange(10**9)}"
        self.valid_titles.setdefault(ticket_id, {None}).add(title)
        with translate_errors(), Session(self.engine) as session, session.begin():
            tickets = TicketRepository(session)
            if method == "delete":
                tickets.delete(ticket_id)
            elif method == "orm":
                session.merge(Ticket(id=ticket_id, title=title, status="solved"))
            else:
                batch = [
                    Ticket(id=key, title=title, status="solved")
                    for key in [ticket_id, *rng.sample(SHARED_IDS, 3)]
                ]
                tickets.save_all(batch, defer=method == "defer")
        self.valid_titles[ticket_id] = {title}
        self.counts["acknowledged writes"] += 1

    def check_search(self, number, rng):
        query = f"ticket run {rng.randrange(9)}"
        with translate_errors(), Session(self.engine) as session:
            hits = TicketRepository(session).search(query, mode=rng.choice(["hybrid", "semantic"]))
        self.counts["searches"] += 1
        for hit in hits:
            expected = [embed_words(query, model) @ embed_words(hit.ticket.title, model) for model in MODELS]
            if hit.cosine is not None and not np.isclose(expected, hit.cosine, atol=1e-4).any():
                self.problems.append(f"{hit.ticket.id} was served with a stale vector")

    def drain_queue(self):
        self.processes["importer"].wait()
        self.start_process("importer")
        if self.processes["importer"].wait():
            self.problems.append("the last import failed")
        deadline = time.monotonic() + 120
        while self.fetch_rows("SELECT FROM ticketsearch.queue LIMIT 1") and time.monotonic() < deadline:
            time.sleep(0.2)

    def check_invariants(self):
        titles = dict(self.fetch_rows("SELECT id, title FROM ticketsearch.tickets"))
        valid_titles = self.valid_titles | {key: {title} for key, title in self.imported_titles.items()}
        self.problems += [
            f"{key} lost a write" for key in valid_titles if titles.get(key) not in valid_titles[key]
        ]
        vectors = self.fetch_rows(
            "SELECT ticket_id, name, embedding::real[] FROM ticketsearch.embeddings "
            "JOIN ticketsearch.models ON id = model_id"
        )
        for key, model, stored in vectors:
            if stored is None or not np.allclose(stored, embed_words(titles[key], model), atol=1e-5):
                self.problems.append(f"{key} has {'no' if stored is None else 'a wrong'} vector from {model}")
        wrong_keywords = """
            SELECT id FROM ticketsearch.tickets LEFT JOIN ticketsearch.keywords AS k ON ticket_id = id
            WHERE k.weights
                IS DISTINCT FROM (ticketsearch.compute_keyword_row(tickets)).weights
        """
        if len(vectors) != len(MODELS) * len(titles) or self.fetch_rows(wrong_keywords):
            self.problems.append("a ticket lacks its keywords or an embeddings row")
        logs = self.server.log_path.read_text(errors="replace") + Path(self.log.name).read_text()
        self.problems += [line for line in logs.splitlines() if "deadlock" in line or "Traceback" in line]
        self.counts["tickets"], self.counts["vectors"] = len(titles), len(vectors)

    def fetch_rows(self, statement):
        with psycopg.connect(self.server.get_url()) as connection:
            return connection.execute(statement).fetchall()

    def close(self):
        for process in self.processes.values():
            process.kill()
            process.wait()
        self.server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, EmbeddingServer(delay=0.02) as embedding_server:
        os.environ.pop("TICKETSEARCH_DATABASE_URL", None)
        os.environ.update(
            embedding_server.environment, TICKETSEARCH_HOME=directory, TICKETSEARCH_MODEL=MODELS[0]
        )
        soak = Soak(Path(directory), arguments.seed)
        try:
            soak.inject_faults(arguments.faults)
        finally:
            soak.close()
    print(json.dumps({**soak.counts, "problems": soak.problems[:20]}, indent=2))
    return bool(soak.problems)


if __name__ == "__main__":
    sys.exit(main())
