"""Times the commonest functions in Hive scripts on Skep and on DuckDB, both reading Parquet."""

from __future__ import annotations

import argparse
import sys

import events
from harness import copy_parquet, duck, print_header, print_row, same_rows, scratch, skep, timed

TIME = "'%Y-%m-%d %H:%M:%S'"

# The name, a select list in HiveQL, and the same for DuckDB where that differs.
CALLS: list[tuple[str, str, str | None]] = [
    ("count", "count(coupon), count(DISTINCT user_id)", None),
    ("sum", "sum(amount)", None),
    ("cast", "max(cast(user_id AS STRING)), max(cast(created AS TIMESTAMP))", None),
    ("substr", "max(substr(url, 21, 10))", None),
    ("if", "sum(if(score > 0, user_id, 0))", None),
    ("concat", "max(concat(channel, ':', created))", None),
    # A bare column's would come from the file's footer.
    ("max", "max(trim(url)), max(-score)", None),
    ("collect_set", "size(collect_set(url))", "len(list(DISTINCT url))"),
    ("min", "min(trim(created)), min(-amount)", None),
    ("coalesce", "max(coalesce(coupon, channel))", None),
    ("split", "max(split(url, '/')[4])", "max(split(url, '/')[5])"),
    ("avg", "avg(amount), avg(score)", None),
    ("round", "sum(round(amount, 1)), max(round(score, 1))", None),
    ("from_unixtime", "max(from_unixtime(id))", f"max(strftime(epoch_ms(1000 * id), {TIME}))"),
    (
        "regexp_replace",
        "max(regexp_replace(url, '[0-9]+', 'N'))",
        "max(regexp_replace(url, '[0-9]+', 'N', 'g'))",
    ),
    ("concat_ws", "max(concat_ws('|', channel, coupon, created))", None),
    ("length", "sum(length(url))", None),
    ("lower", "max(lower(channel))", None),
    ("size", "sum(size(split(created, '-')))", "sum(len(split(created, '-')))"),
    ("upper", "max(upper(url))", None),
    ("abs", "max(abs(score))", None),
    ("year", "sum(year(signed_up))", None),
    ("unix_timestamp", "max(unix_timestamp(created))", f"max(epoch(strptime(created, {TIME})))"),
    ("nvl", "max(nvl(coupon, 'none'))", "max(ifnull(coupon, 'none'))"),
    ("regexp_extract", "max(regexp_extract(url, 'item/([0-9]+)', 1))", None),
    ("date_format", "max(date_format(signed_up, 'yyyyMM'))", "max(strftime(signed_up, '%Y%m'))"),
    (
        "datediff",
        "sum(datediff(created, signed_up))",
        "sum(datediff('day', signed_up, created::DATE))",
    ),
]

# Operators that the query benchmarks lean on.
CALLS += [
    ("like", "count(if(url LIKE '%item/12%ref=1%', 1, NULL))", None),
    (
        "rlike",
        "count(if(url RLIKE 'item/1[0-9]*7', 1, NULL))",
        "count(if(regexp_matches(url, 'item/1[0-9]*7'), 1, NULL))",
    ),
    ("case", "sum(CASE WHEN score < 0 THEN amount WHEN user_id < 9999 THEN 1 ELSE 0 END)", None),
    (
        "in",
        "count(if(user_id IN (1, 22, 333, 4444, 55555) OR channel IN ('a', 'b', 'web'), 1, NULL))",
        None,
    ),
]

RANKED = "SELECT sum(n) FROM (SELECT {}() OVER (PARTITION BY user_id ORDER BY id) n FROM events) t"
QUERIES = [
    *((name, f"SELECT {a} FROM events", f"SELECT {b or a} FROM events") for name, a, b in CALLS),
    *((name, RANKED.format(name), RANKED.format(name)) for name in ("row_number", "rank")),
    (
        "explode",
        "SELECT max(part) FROM events LATERAL VIEW explode(split(created, ' ')) parts AS part",
        "SELECT max(part) FROM (SELECT unnest(split(created, ' ')) AS part FROM events)",
    ),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="the names of the functions to time")
    args = parser.parse_args()

    wrong = []
    with scratch() as folder, skep(folder / "skep") as server:
        table, peer = events.write(folder, args.rows), duck()
        copy_parquet(server, table, "events")
        peer(f"CREATE VIEW events AS FROM '{table}/*.parquet'")
        print_header("ms", "Skep, no cache", "Skep", "DuckDB")
        for name, hive, other in QUERIES:
            if args.only and name not in args.only:
                continue
            server("SET skep.cache=false")
            uncached = timed(server, hive, args.runs)
            server("SET skep.cache=true")
            ours, theirs = timed(server, hive, args.runs), timed(peer, other, args.runs)
            print_row(name, uncached.best_ms, ours.best_ms, theirs.best_ms)
            if not same_rows(ours.rows, theirs.rows):
                wrong.append(name)
    if wrong:
        print(f"The answers differ for {', '.join(wrong)}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
