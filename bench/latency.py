"""Times small statements, fetching and planning on Skep's two ports, beside PostgreSQL."""

from __future__ import annotations

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psycopg
from impala.dbapi import connect  # type: ignore[import-untyped]

import events
import postgres
from harness import (
    Engine,
    Rows,
    Server,
    copy_parquet,
    duck,
    pg_client,
    print_header,
    print_row,
    scratch,
    serve,
)

FETCHED_ROWS = 1_000_000
PARTITION_COUNTS = (100, 100_000)
SMALL_STATEMENTS = [
    "SELECT 1",
    "SELECT name FROM small WHERE id = 7",
    "SELECT name, count(*) FROM small GROUP BY name ORDER BY name",
    "INSERT INTO log VALUES (1, 'one')",
]


def median_ms(work: Callable[[], object], runs: int) -> float:
    """After one run to warm up."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def print_times(name: str, *times: float) -> None:
    print_row(name, *(f"{ms:.3f}" if ms < 10 else ms for ms in times))


@contextlib.contextmanager
def hs2_client(server: Server) -> Iterator[Engine]:
    login = {"user": "admin", "password": server.password, "auth_mechanism": "PLAIN"}
    with (
        connect("127.0.0.1", server.hs2_port, **login) as connection,
        connection.cursor(convert_types=False) as cursor,
    ):

        def run(sql: str) -> Rows:
            cursor.execute(sql)
            rows: Rows = cursor.fetchall() if cursor.has_result_set else []
            return rows

        yield run


def small_statements(engines: list[Engine], runs: int) -> None:
    rows = ", ".join(f"({n}, 'name {n % 10}')" for n in range(100))
    for engine in engines[0], engines[-1]:
        engine("CREATE TABLE small (id INT, name VARCHAR(20))")
        engine(f"INSERT INTO small VALUES {rows}")
        engine("CREATE TABLE log (id INT, name VARCHAR(20))")
    for sql in SMALL_STATEMENTS:
        print_times(f"`{sql}`", *(median_ms(partial(engine, sql), runs) for engine in engines))


def load_events(folder: Path, skep: Engine, peer: str) -> None:
    table, text = events.write(folder, FETCHED_ROWS), folder / "events.csv"
    copy_parquet(skep, table, "events")
    duck()(f"COPY (FROM '{table}/*.parquet') TO '{text}' (HEADER false)")
    described = duck()(f"DESCRIBE FROM '{table}/*.parquet'")
    columns = ", ".join(f"{c[0]} {c[1].replace('DOUBLE', 'FLOAT8')}" for c in described)
    with psycopg.connect(peer, autocommit=True) as connection:
        connection.execute(f"CREATE TABLE events ({columns})".encode())
        with connection.cursor().copy("COPY events FROM STDIN (FORMAT csv)") as copy:
            copy.write(text.read_bytes())
        connection.execute("VACUUM ANALYZE events")


def receive_ms(address: str, sql: str) -> float:
    """The time until libpq has every row, without making Python's objects of them."""
    with psycopg.connect(address, autocommit=True, prepare_threshold=None) as connection:

        def receive() -> None:
            assert connection.execute(sql.encode()).rowcount == FETCHED_ROWS

        return median_ms(receive, 5)


def planning(skep: Engine, runs: int) -> None:
    print_header("ms", *(f"{count:,} partitions" for count in PARTITION_COUNTS))
    tables = [f"parts_{count}" for count in PARTITION_COUNTS]
    for table, count in zip(tables, PARTITION_COUNTS, strict=True):
        skep(f"CREATE TABLE {table} (n INT) PARTITIONED BY (day STRING, shard INT)")
        specs = (f"PARTITION (day='day {n // 10}', shard={n % 10})" for n in range(count))
        skep(f"ALTER TABLE {table} ADD {' '.join(specs)}")
        skep(f"INSERT INTO {table} PARTITION (day='day 7', shard=3) VALUES (1)")

    def select(table: str) -> None:
        assert skep(f"SELECT n FROM {table} WHERE day = 'day 7' AND shard = 3") == [(1,)]

    def insert(table: str) -> None:
        skep(f"INSERT OVERWRITE TABLE {table} PARTITION (day='day 7', shard=3) VALUES (1)")

    def insert_dynamic(table: str) -> None:
        skep(f"INSERT OVERWRITE TABLE {table} VALUES (1, 'day 7', 3)")

    def insert_and_select(table: str) -> None:
        insert(table)
        select(table)

    for name, work in {
        "Read one partition": select,
        "Overwrite one": insert,
        "Overwrite one, named by its rows": insert_dynamic,
        "Overwrite one and read it": insert_and_select,
    }.items():
        print_times(name, *(median_ms(partial(work, table), runs // 10) for table in tables))


def start_ms(data: Path) -> float:
    start = time.perf_counter()
    with serve(data) as server, pg_client(server.pg_address) as skep:
        skep("SELECT count(*) FROM small")
        return 1000 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="for each small statement")
    runs = max(parser.parse_args().runs, 10)

    with scratch() as folder:
        with (
            serve(folder / "skep") as server,
            postgres.serve() as peer_address,
            pg_client(server.pg_address) as skep,
            hs2_client(server) as hs2,
            pg_client(peer_address) as peer,
        ):
            print_header("ms", "Skep, psycopg", "Skep, impyla", "PostgreSQL, psycopg")
            small_statements([skep, hs2, peer], runs)
            load_events(folder, skep, peer_address)
            for sql in "SELECT id, channel FROM events", "SELECT * FROM events":
                ours, theirs = (receive_ms(at, sql) for at in (server.pg_address, peer_address))
                print_times(
                    f"`{sql}`, a million rows", ours, median_ms(partial(hs2, sql), 1), theirs
                )
            print()
            planning(skep, runs)
        started = start_ms(folder / "skep")
        print(f"\nFrom a start on that warehouse to its first answer: {started:.0f} ms")


if __name__ == "__main__":
    main()
