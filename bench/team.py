"""Times what a team does to one server: many connections, a busy queue, and cancelling."""

from __future__ import annotations

import argparse
import contextlib
import random
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

import psycopg

import events
from harness import (
    Engine,
    Server,
    copy_parquet,
    pg_client,
    print_header,
    print_row,
    scratch,
    serve,
)
from latency import hs2_client

EVENT_ROWS = 3_000_000
CONNECTIONS_PER_TABLE = 10
SHORT = "SELECT channel, count(*) FROM events WHERE id < 200000 GROUP BY channel"
HEAVY = {
    "grouping": "SELECT count(*) FROM (SELECT DISTINCT md5(concat(id, a)) FROM events, few) t",
    "sort": "INSERT INTO copies SELECT md5(concat(id, a)) AS s FROM events, few ORDER BY s",
    "join": "SELECT max(hash(a.id, b.id)) FROM events a CROSS JOIN events b",
    "insert": "INSERT INTO copies SELECT md5(concat(id, a)) FROM events, few",
}


def resident_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6


def work(server: Server, number: int, stop: Event, counts: list[int]) -> None:
    """Changes a partition of its own, and checks what it reads back."""
    choose, rows = random.Random(number), 0
    table, own = f"shared_{number // CONNECTIONS_PER_TABLE}", f"owner = {number}"
    with hs2_client(server) if number % 2 else pg_client(server.pg_address) as run:
        while not stop.wait(choose.expovariate(2)):
            draw = choose.random()
            if draw < 0.15:
                run(f"INSERT INTO {table} PARTITION ({own}) VALUES (1), (2)")
                rows += 2
            elif draw < 0.19:
                run(f"INSERT OVERWRITE TABLE {table} PARTITION ({own}) VALUES (1)")
                rows = 1
            elif draw < 0.2:
                run(f"UPDATE {table} SET n = n + 1 WHERE {own}")
            elif draw < 0.6:
                found = run(f"SELECT count(*), sum(n) FROM {table} WHERE {own}")[0][0]
                if found != rows:
                    raise ValueError(f"connection {number} read {found} rows, not {rows}")
            elif draw < 0.9:
                run(f"SELECT owner, sum(n) FROM {table} GROUP BY owner")
            else:
                run(SHORT)
            counts[number] += 1


def soak(server: Server, run: Engine, connections: int, seconds: int) -> bool:
    for table in range(connections // CONNECTIONS_PER_TABLE + 1):
        run(f"CREATE TABLE shared_{table} (n INT) PARTITIONED BY (owner INT) STORED AS PARQUET")
    stop, counts = Event(), [0] * connections
    print_header("Seconds", "Statements", "Resident MB")
    with ThreadPoolExecutor(connections) as pool:
        clients = [pool.submit(work, server, n, stop, counts) for n in range(connections)]
        for step in range(1, 6):
            time.sleep(seconds / 5)
            print_row(f"{step * seconds / 5:.0f}", sum(counts), resident_megabytes(server))
        stop.set()
    errors = [error for client in clients if (error := client.exception())]
    print(f"\n{len(errors)} errors", *errors[:5], sep="\n", end="\n\n")
    return not errors


def short_times(run: Engine) -> list[float]:
    times = []
    for _ in range(200):
        time.sleep(0.01)
        start = time.perf_counter()
        run(SHORT)
        times.append(1000 * (time.perf_counter() - start))
    return times


def run_in_batch_queue(server: Server, sql: str) -> None:
    """Over and over, until it is killed."""
    with pg_client(server.pg_address) as run, contextlib.suppress(psycopg.errors.QueryCanceled):
        run("SET tez.queue.name = batch")
        run("SET hive.query.tag = heavy")
        while True:
            run(sql)


def kill_heavy(run: Engine, are_done: Callable[[], bool]) -> None:
    while not are_done():
        with contextlib.suppress(psycopg.Error):
            run("KILL QUERY 'heavy'")
        time.sleep(0.01)


def isolation(server: Server, run: Engine) -> None:
    idle = short_times(run)
    with ThreadPoolExecutor(32) as pool:
        statements = list(HEAVY.values()) * 8
        heavy = [pool.submit(run_in_batch_queue, server, sql) for sql in statements]
        time.sleep(2)
        busy = short_times(run)
        kill_heavy(run, lambda: all(client.done() for client in heavy))
    for client in heavy:
        client.result()
    print_header("A short query, ms", "Median", "95th percentile")
    for name, times in ("Idle", idle), ("Another queue saturated", busy):
        late = statistics.quantiles(times, n=20)[-1]
        print_row(name, f"{statistics.median(times):.1f}", f"{late:.1f}")
    print()


def cancels(server: Server, run: Engine) -> None:
    """Until the client has its error, and the queue has its memory back."""
    print_header("Cancelling, ms", "Longest of 3")
    held = "SELECT sum(running + memory_bytes) FROM sys.queues"
    for name, sql in HEAVY.items():
        times = []
        for pause in 0.3, 1, 2:
            with ThreadPoolExecutor(1) as pool:
                client = pool.submit(partial(run_in_batch_queue, server, sql))
                time.sleep(pause)
                start = time.perf_counter()
                kill_heavy(run, client.done)
                while run(held)[0][0]:
                    time.sleep(0.005)
                times.append(1000 * (time.perf_counter() - start))
        print_row(name, max(times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=300, help="0 leaves that part out")
    parser.add_argument("--rows", type=int, default=EVENT_ROWS)
    args = parser.parse_args()
    with (
        scratch() as folder,
        serve(folder / "skep") as server,
        pg_client(server.pg_address) as run,
    ):
        copy_parquet(run, events.write(folder, args.rows), "events")
        run("CREATE TABLE few AS SELECT explode(split(repeat('x,', 99), ',')) AS a")
        run("CREATE TABLE copies (s STRING)")
        run("CREATE QUEUE batch MEMORY 50%")
        if args.seconds and not soak(server, run, args.connections, args.seconds):
            return 1
        isolation(server, run)
        cancels(server, run)
    return 0


if __name__ == "__main__":
    sys.exit(main())
