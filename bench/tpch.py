"""Times queries over the TPC-H tables on Skep and on DuckDB, and compares their answers."""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from harness import copy_parquet, duck, print_header, print_row, same_rows, scratch, skep, timed


def queries(name: str) -> list[str]:
    return Path(__file__).with_name(f"{name}.sql").read_text().split(";")[:-1]


def generate(folder: Path, scale: str) -> list[Path]:
    """Writes each table as a folder of Parquet files."""
    command = ["tpcgen-cli", "tpch", "parquet", "-q", "--parts=1", "-s", scale]
    subprocess.run([*command, "-o", folder], check=True)
    return sorted(folder.iterdir())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="1", help="about this many GB of data (default 1)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--queries", choices=["tpch", "survey"], default="tpch")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    with scratch() as folder, skep(folder / "skep") as server:
        on_files, native = duck(), duck(folder / "native.duckdb")
        for table in generate(folder / "files", args.scale):
            copy_parquet(server, table, table.name)
            on_files(f"CREATE VIEW {table.name} AS FROM '{table}/*.parquet'")
            native(f"CREATE TABLE {table.name} AS FROM '{table}/*.parquet'")
        native("CHECKPOINT")
        for setting in args.set:
            server(f"SET {setting}")

        print_header("ms", "Skep, first run", "Skep", "DuckDB on Parquet", "DuckDB native")
        times, wrong = [], []
        for number, sql in enumerate(queries(args.queries), 1):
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
