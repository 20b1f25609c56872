"""Starts Skep and DuckDB side by side, and times statements on both."""

from __future__ import annotations

import contextlib
import json
import math
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import psycopg

Rows = Sequence[Sequence[Any]]
Engine = Callable[[str], Rows]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skep-bench-") as folder:
        yield Path(folder)


@dataclass
class Server:
    pid: int
    password: str
    hs2_port: int
    pg_port: int
    http_port: int

    @property
    def pg_address(self) -> str:
        login = f"user=admin password={self.password}"
        return f"host=127.0.0.1 port={self.pg_port} {login} dbname=default"


@contextlib.contextmanager
def serve(data: Path, *options: str) -> Iterator[Server]:
    """A server with default settings, but for `options`."""
    password = secrets.token_hex()
    names = ("hs2", "pg", "http")
    ports = [f"--{name}-port=0" for name in names]
    command = [os.environ["SKEP"], "serve", f"--data={data}", *ports, *options]
    environment = os.environ | {"SKEP_ADMIN_PASSWORD": password, "TZ": "UTC"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            yield Server(server.pid, password, *(port(server, data, name) for name in names))
        finally:
            server.terminate()


def port(server: subprocess.Popen[bytes], data: Path, name: str) -> int:
    while server.poll() is None:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return int(json.loads((data / "server.json").read_text())[name].rpartition(":")[2])
        time.sleep(0.002)
    raise SystemExit(f"skep serve ended with status {server.returncode}")


@contextlib.contextmanager
def pg_client(address: str) -> Iterator[Engine]:
    with psycopg.connect(address, autocommit=True, prepare_threshold=None) as connection:

        def run(sql: str) -> Rows:
            cursor = connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []

        yield run


@contextlib.contextmanager
def skep(data: Path) -> Iterator[Engine]:
    """A server, reached over pgwire and reading Hive's quoting."""
    with serve(data) as server, pg_client(server.pg_address) as run:
        run("SET skep.quoting=hive")
        yield run


def duck(file: Path | None = None) -> Engine:
    database = duckdb.connect(file or ":memory:")
    database.execute("SET enable_progress_bar = false")
    return lambda sql: database.execute(sql).fetchall()


def copy_parquet(server: Engine, folder: Path, table: str) -> None:
    """Makes a managed Parquet table of the files in `folder`."""
    described = duck()(f"DESCRIBE FROM '{folder}/*.parquet'")
    columns = ", ".join(f"{c[0]} {c[1].replace('VARCHAR', 'STRING')}" for c in described)
    server(
        f"CREATE EXTERNAL TABLE files ({columns}) STORED AS PARQUET LOCATION '{folder.as_uri()}'"
    )
    server(f"CREATE TABLE {table} STORED AS PARQUET AS SELECT * FROM files")
    server("DROP TABLE files")


@dataclass
class Timing:
    first_ms: float
    best_ms: float
    rows: Rows


def timed(engine: Engine, sql: str, runs: int) -> Timing:
    """The times include fetching the rows."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        rows = engine(sql)
        times.append(1000 * (time.perf_counter() - start))
    return Timing(times[0], min(times), rows)


def same_rows(left: Rows, right: Rows) -> bool:
    """In the same order. Hive rounds a decimal quotient where DuckDB gives a double."""

    def same(a: object, b: object) -> bool:
        if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
            return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-5)
        return str(a) == str(b)

    return len(left) == len(right) and all(
        len(a) == len(b) and all(map(same, a, b)) for a, b in zip(left, right, strict=True)
    )


def print_row(*cells: str | float) -> None:
    """A row of a Markdown table."""
    texts = (cell if isinstance(cell, str) else f"{cell:.0f}" for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
