"""The shared database server, and the adapters' virtual environments and processes."""

import json
import os
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import REPOSITORY_ROOT, ResultStore, log_progress, recreate_database, start_server
from benchmarks.compare.collection import Collection
from benchmarks.dataset import Record, build_embedding_texts
from ticketsearch.encoders import MAX_TOKENS
from ticketsearch.settings import DEFAULT_MODEL
lazy from ticketsearch.encoders import load_encoder

PROJECT = "project"
PEER_REQUIREMENTS = {
    "langchain": ["langchain-postgres==0.0.19", "langchain-huggingface==1.3.0"],
    "haystack": ["pgvector-haystack==8.1.2", "haystack-ai==3.7.0", "sentence-transformers-haystack==2.0.0"],
}
LIBRARIES = [PROJECT, *PEER_REQUIREMENTS]  # the module names in adapters/
ADAPTER_ENVIRONMENT = {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TICKETSEARCH_MODEL": DEFAULT_MODEL,
    "TICKETSEARCH_QUERY_CACHE": "off",  # the same queries are timed repeatedly
}


class AdapterProcess:
    """The client of an Adapter that runs in a subprocess."""

    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name, self.process = name, process

    def call(self, method: str, *arguments: Any) -> Any:
        """Call the adapter's `method` with JSON-serialisable `arguments`, and return its result."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        if not (response := self.process.stdout.readline()):
            raise SystemExit(f"The adapter {self.name} exited during {method}().")
        return json.loads(response)

    def time_searches(self, mode: str, queries: list[Record]) -> list[float]:
        """Return the seconds that each of `queries` takes."""
        return [seconds for seconds, _ in self.call("run_searches", mode, queries)]

    def rank_tickets(self, mode: str, queries: list[Record]) -> list[list[str]]:
        """Return the ids of the hits for each of `queries`."""
        return [ticket_ids for _, ticket_ids in self.call("run_searches", mode, queries)]


def rotate_adapters(adapters: list[AdapterProcess], round_index: int) -> Iterator[AdapterProcess]:
    """Yield `adapters` rotated by `round_index`, pausing so that the previous one's threads go idle."""
    for offset in range(len(adapters)):
        time.sleep(0.02)
        yield adapters[(round_index + offset) % len(adapters)]


class Harness:
    """Starts the server under `work_directory`, and embeds the real tickets on first use."""

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        self.work_directory = work_directory
        self.results = ResultStore(work_directory)
        self.server = start_server(work_directory)
        self.collection = Collection(data_directory, work_directory)
        if not self.collection.vectors_path.exists():
            self._embed_real_tickets()

    @contextmanager
    def start_adapters(self, libraries: list[str]) -> Iterator[list[AdapterProcess]]:
        """Run one adapter process for each of `libraries`."""
        with ExitStack() as stack:
            yield [
                AdapterProcess(library, stack.enter_context(self._spawn_adapter(library)))
                for library in libraries
            ]

    def get_url(self, library: str, suffix: int | str) -> str:
        """Return the URL of a database of `library`. `suffix` is its size, or "scratch"."""
        return self.server.get_url(f"{library}_{suffix}")

    def recreate_database(self, library: str, suffix: int | str) -> str:
        """Replace the database that `get_url` names with an empty one, and return its URL."""
        return recreate_database(self.work_directory, f"{library}_{suffix}")

    def open_scratch_database(self, adapter: AdapterProcess) -> str:
        """Connect `adapter` to a new database with empty tables, and return its URL."""
        url = self.recreate_database(adapter.name, "scratch")
        adapter.call("create_schema", url)
        adapter.call("open_database", url)
        return url

    def _spawn_adapter(self, library: str) -> subprocess.Popen[str]:
        arguments = self.collection.data_directory, self.work_directory, DEFAULT_MODEL, str(MAX_TOKENS)
        return subprocess.Popen(
            [self._ensure_python(library), "-m", f"benchmarks.compare.adapters.{library}", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=REPOSITORY_ROOT,
            env=os.environ | ADAPTER_ENVIRONMENT,
        )

    def _ensure_python(self, library: str) -> Path:
        """Return the interpreter for `library`. A peer's virtual environment is created on first use."""
        if library == PROJECT:
            return Path(sys.executable)
        directory = self.work_directory / "peers" / library
        if not (directory / "complete").exists():
            log_progress(f"Installing {library}")
            venv.create(directory, clear=True, symlinks=True, with_pip=True)
            # The project's packages follow the peer's on sys.path, so all share one PyTorch and one driver.
            site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
            (site_packages / "project.pth").write_text(sysconfig.get_path("purelib"))
            pip_arguments = ["install", "--quiet", "--no-warn-conflicts", *PEER_REQUIREMENTS[library]]
            subprocess.run([directory / "bin" / "pip", *pip_arguments], check=True)
            (directory / "complete").touch()
        return directory / "bin" / "python"

    def _embed_real_tickets(self) -> None:
        log_progress("Embedding the real tickets; later runs reuse the vectors")
        with self.start_adapters([PROJECT]) as [adapter]:
            url = self.open_scratch_database(adapter)
        texts = build_embedding_texts(url, self.collection.real_tickets)
        np.save(self.collection.vectors_path, load_encoder(DEFAULT_MODEL).encode_documents(texts))
