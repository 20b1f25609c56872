"""Times the 22 queries derived from TPC-H on Skep and on DuckDB, and compares their answers."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from harness import copy_parquet, duck, print_header, print_row, same_rows, scratch, skep, timed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1", help="about this many GB of data (default 1)")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    queries = Path(__file__).with_name("tpch.sql").read_text().split(";")[:-1]

    with scratch() as folder, skep(folder / "skep") as server:
        generate = ["tpcgen-cli", "tpch", "parquet", "-q", "--parts=1", "-s", args.scale]
        subprocess.run([*generate, "-o", folder / "files"], check=True)
        on_files, native = duck(), duck(folder / "native.duckdb")
        for table in sorted((folder / "files").iterdir()):
            copy_parquet(server, table, table.name)
            on_files(f"CREATE VIEW {table.name} AS FROM '{table}/*.parquet'")
            native(f"CREATE TABLE {table.name} AS FROM '{table}/*.parquet'")
        native("CHECKPOINT")

        print_header("ms", "Skep, first run", "Skep", "DuckDB on Parquet", "DuckDB native")
        times, wrong = [], []
        for number, sql in enumerate(queries, 1):
            ours, files, own = (timed(e, sql, args.runs) for e in (server, on_files, native))
            times.append([ours.first_ms, ours.best_ms, files.best_ms, own.best_ms])
            print_row(f"Q{number}", *times[-1])
            if not same_rows(ours.rows, files.rows):
                wrong.append(number)

    means = [geometric_mean(column) for column in zip(*times, strict=True)]
    print_row("Geometric mean", *means)
    print(f"\n{means[2] / means[1]:.2f}x DuckDB on Parquet, {means[3] / means[1]:.2f}x native")
    if wrong:
        print(f"The answers differ for queries {wrong}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
