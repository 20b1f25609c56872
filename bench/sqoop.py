"""Times imports from PostgreSQL and exports to it, beside a bare COPY and Spark's JDBC reader."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

import postgres
from harness import duck, pg_client, print_header, print_row, scratch

ORDERS = """CREATE TABLE orders AS SELECT i::bigint AS id, (i * 31 % 1000003)::int AS customer,
    (i * 37 % 10000000 / 100.0)::numeric(12, 2) AS amount, i / 7.0::float8 AS weight,
    (ARRAY['new', 'paid', 'sent', 'returned'])[i % 4 + 1] AS status,
    CASE WHEN i % 10 > 0 THEN md5(i::text) END AS note, DATE '2015-01-01' + (i % 3650)::int AS day,
    TIMESTAMP '2015-01-01' + i * INTERVAL '13 seconds' AS created
    FROM generate_series(1::bigint, {rows}) i"""
TOTALS = """SELECT count(*), sum(id), sum(amount), max(weight), count(note), max(status), max(day),
    max(created) FROM {table}"""
# With as many connections as Sqoop has by default. Spark's own start is not timed.
SPARK = """
import os, sys, time
from pyspark.sql import SparkSession
url, jar, rows, folder = sys.argv[1:]
spark = (SparkSession.builder.master("local[*]").config("spark.driver.extraClassPath", jar)
    .config("spark.ui.enabled", "false").config("spark.driver.memory", "4g").getOrCreate())
login = {"user": "bench", "password": os.environ["PGPASSWORD"], "fetchsize": "10000"}
start = time.perf_counter()
spark.read.jdbc(url, "orders", "id", 1, int(rows), 4, properties=login).write.parquet(folder)
print(time.perf_counter() - start)
"""


def measure(command: list[str], prepare: Callable[[], object], runs: int) -> tuple[float, float]:
    """The best time in seconds, and the most memory in MB."""
    times, peaks = [], []
    for _ in range(runs):
        prepare()
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{command[:2]} failed")
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 1000)
    return min(times), max(peaks)


def show(step: str, seconds: float, peer: float, memory: float | str = "") -> None:
    print_row(step, f"{seconds:.1f}", f"{seconds / peer:.2f}x", memory)


def compare(address: str, folder: Path, options: argparse.Namespace) -> None:
    parts = conninfo_to_dict(address)
    os.environ.update(PGPASSWORD=str(parts["password"]), SPARK_LOCAL_IP="127.0.0.1", TZ="UTC")
    url = f"jdbc:postgresql://127.0.0.1:{parts['port']}/postgres"
    (folder / "password").write_text(os.environ["PGPASSWORD"])
    login = ["--connect", url, "--username=bench", "--password-file", f"file://{folder}/password"]
    skep, data = os.environ["SKEP"], f"--data={folder}/data"

    def sqoop(line: str, prepare: Callable[[], object] = list) -> tuple[float, float]:
        return measure([skep, "sqoop", data, *line.split(), *login], prepare, options.runs)

    def psql(sql: str, prepare: Callable[[], object] = list) -> float:
        command = ["psql", "-Xh127.0.0.1", f"-p{parts['port']}", "-Ubench", "postgres", "-c", sql]
        return measure(command, prepare, options.runs)[0]

    with pg_client(address) as run:
        expected = run(TOTALS.format(table="orders"))
        print_header("Step", "Seconds", "Of a bare COPY", "Peak MB")
        importing = "import --table orders --delete-target-dir --target-dir"
        copy_out = psql("COPY orders TO STDOUT")
        show("COPY out", copy_out, copy_out)
        seconds, memory = sqoop(f"{importing} parquet --as-parquetfile")
        show("Import to Parquet", seconds, copy_out, memory)
        subprocess.run([skep, "dfs", data, "-get", "parquet", folder], check=True)
        assert duck()(TOTALS.format(table=f"'{folder}/parquet/*.parquet'")) == expected
        if options.jdbc_jar:
            arguments = [url, options.jdbc_jar, str(options.rows), f"{folder}/spark"]
            timed = subprocess.check_output([sys.executable, "-c", SPARK, *arguments], cwd=folder)
            show("Spark's JDBC reader to Parquet", float(timed), copy_out)
        if options.only_import:
            return
        seconds, memory = sqoop(f"{importing} text")
        show("Import to text", seconds, copy_out, memory)

        def empty() -> None:
            run("DROP TABLE IF EXISTS back; CREATE TABLE back (LIKE orders); CHECKPOINT")

        measure(["psql", address, "-c", rf"\copy orders TO '{folder}/rows'"], list, 1)
        copy_in = psql(rf"\copy back FROM '{folder}/rows'", empty)
        show("COPY in", copy_in, copy_in)
        for kind in ("parquet", "text"):
            seconds, memory = sqoop(f"export --table back --export-dir {kind}", empty)
            show(f"Export from {kind}", seconds, copy_in, memory)
            assert run(TOTALS.format(table="back")) == expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--only-import", action="store_true")
    parser.add_argument("--jdbc-jar", help="PostgreSQL's driver, to time Spark; needs pyspark")
    options = parser.parse_args()
    with postgres.serve() as address, scratch() as folder:
        with pg_client(address) as run:
            run(ORDERS.format(rows=options.rows))
            run("ALTER TABLE orders ADD PRIMARY KEY (id)")
            run("VACUUM (FREEZE, ANALYZE) orders")
            run("CHECKPOINT")
        compare(address, folder, options)


if __name__ == "__main__":
    main()
