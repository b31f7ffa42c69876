"""The `worker` command."""

import signal
import threading
from contextlib import ExitStack
from datetime import timedelta
from typing import Annotated

from typer import Option

from ticketsearch.cli.output import print_message
lazy from ticketsearch.database.engines import connect
lazy from ticketsearch.index.maintenance import rebuild_bloated_indexes, run_bloat_checks
lazy from ticketsearch.metrics import serve_worker_metrics
lazy from ticketsearch.worker import Worker, retry_failed


def run_worker(
    once: Annotated[bool, Option("--once", help="Embed the tickets that are queued now, then exit.")] = False,
    retry: Annotated[bool, Option("--retry", help="First requeue the tickets that were set aside.")] = False,
    batch: Annotated[int, Option(min=1, max=10_000, help="The number of tickets to claim at a time.")] = 128,
    lease: Annotated[
        float, Option(min=0.1, max=86_400, help="Seconds until a claim expires, if its worker crashes.")
    ] = 60,
    metrics_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="Serve Prometheus metrics on this port. 0 selects a free one."),
    ] = None,
    metrics_host: Annotated[str, Option(help="The address for --metrics-port.")] = "127.0.0.1",
) -> None:
    """Embed queued tickets. Any number can run; Ctrl-C or SIGTERM stops after the batch."""
    database = connect()
    if retry:
        print_message(f"Queued {retry_failed(database):,} tickets again.")
    stop = threading.Event()

    def request_stop(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_DFL)  # a second signal terminates immediately
        # From a thread, since the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, request_stop))
        metrics = None
        if metrics_port is not None:
            metrics, port = stack.enter_context(serve_worker_metrics(database, metrics_host, metrics_port))
            print_message(f"Serving /metrics on {metrics_host} port {port}.")
        queue_worker = Worker(database, batch=batch, lease=timedelta(seconds=lease), metrics=metrics)
        if once:
            print_message(f"Took {queue_worker.drain(stop=stop):,} tickets from the queue.")
            if not stop.is_set():
                rebuild_bloated_indexes(database)
        else:
            print_message("Waiting for tickets to embed.")
            threading.Thread(target=run_bloat_checks, args=(database, stop), daemon=True).start()
            queue_worker.run(stop)
