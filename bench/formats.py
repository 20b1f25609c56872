"""Times a write and an uncached scan of each file format, beside DuckDB where it has the format."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import events
from harness import (
    Engine,
    copy_parquet,
    duck,
    print_header,
    print_row,
    same_rows,
    scratch,
    skep,
    timed,
)

SERDE = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.{}'"
TYPES = (
    "{id: BIGINT, user_id: INT, channel: VARCHAR, url: VARCHAR, coupon: VARCHAR, created: VARCHAR, "
    "signed_up: DATE, amount: 'DECIMAL(12, 2)', score: DOUBLE}"
)
TEXT = ("FORMAT csv, DELIMITER '\t', HEADER false", f"read_csv(@, sep='\t', columns={TYPES})")
# With DuckDB's default compression.
PARQUET = "STORED AS PARQUET TBLPROPERTIES ('parquet.compression'='SNAPPY')"

# The name, the table's clauses, and DuckDB's options for COPY and its reader.
FORMATS: list[tuple[str, str, tuple[str, str] | None]] = [
    ("Text", "ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t'", TEXT),
    ("Parquet", PARQUET, ("FORMAT parquet", "read_parquet(@)")),
    ("ORC", "STORED AS ORC", None),
    ("Avro", "STORED AS AVRO", None),
    ("SequenceFile", "STORED AS SEQUENCEFILE", None),
    ("RCFile", "STORED AS RCFILE", None),
    (
        "OpenCSV",
        SERDE.format("OpenCSVSerde"),
        ("FORMAT csv, HEADER false, FORCE_QUOTE *", f"read_csv(@, columns={TYPES})"),
    ),
    ("JSON", SERDE.format("JsonSerDe"), ("FORMAT json", f"read_ndjson(@, columns={TYPES})")),
]

# Reads every column. OpenCSV makes them all strings.
SCAN = """SELECT max(cast(id AS BIGINT)), max(cast(user_id AS INT)), max(channel), max(url),
  max(coupon), max(created), max(signed_up), max(cast(amount AS DOUBLE)), max(cast(score AS DOUBLE))
FROM {}"""


def time_conversion(server: Engine, peer: Engine, folder: Path, runs: int) -> bool:
    """Turns the text table `copy` into a partitioned Parquet one. True if no row is changed."""
    columns = "id, user_id, url, coupon, created, signed_up, amount, score, channel"
    server(f"CREATE TABLE parts PARTITIONED BY (channel) {PARQUET} AS SELECT * FROM copy LIMIT 0")
    insert = f"INSERT OVERWRITE TABLE parts PARTITION (channel) SELECT {columns} FROM copy"
    text = TEXT[1].replace("@", f"'{folder / 'copy'}'")
    options = "FORMAT parquet, PARTITION_BY channel, OVERWRITE"
    ours = timed(server, insert, runs)
    theirs = timed(peer, f"COPY (FROM {text}) TO '{folder / 'parts'}' ({options})", runs)
    print_row("Text to partitioned Parquet", ours.best_ms, theirs.best_ms, "", "")
    return same_rows(server(SCAN.format("parts")), peer(SCAN.format("events")))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--only", nargs="*", help="the names of the formats to time")
    args = parser.parse_args()

    wrong = []
    with scratch() as folder, skep(folder / "skep") as server:
        table, peer = events.write(folder, args.rows), duck()
        copy_parquet(server, table, "events")
        peer(f"CREATE VIEW events AS FROM '{table}/*.parquet'")
        expected = peer(SCAN.format("events"))
        server("SET skep.cache=false")
        print_header("ms", "Skep writes", "DuckDB writes", "Skep scans", "DuckDB scans")
        for name, clauses, like in FORMATS:
            if args.only and name not in args.only:
                continue
            server(f"CREATE TABLE copy {clauses} AS SELECT * FROM events LIMIT 0")
            write = timed(server, "INSERT OVERWRITE TABLE copy SELECT * FROM events", args.runs)
            scan = timed(server, SCAN.format("copy"), args.runs)
            theirs: list[str | float] = ["", ""]
            if like:
                file = f"'{folder / 'copy'}'"
                steps = (
                    f"COPY events TO {file} ({like[0]})",
                    SCAN.format(like[1].replace("@", file)),
                )
                theirs = [timed(peer, sql, args.runs).best_ms for sql in steps]
            print_row(name, write.best_ms, theirs[0], scan.best_ms, theirs[1])
            if not same_rows(scan.rows, expected):
                wrong.append(name)
            if like is TEXT and not time_conversion(server, peer, folder, args.runs):
                wrong.append("the partitioned table")
            server("DROP TABLE copy")
    if wrong:
        print(f"The rows read back differ for {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
