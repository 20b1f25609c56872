"""An invented table of web events, the same on every run."""

from __future__ import annotations

from pathlib import Path

from harness import duck

QUERY = """
SELECT i AS id,
  (hash(i) % 1000000)::INT AS user_id,
  ['web', 'android', 'ios', 'Partner API'][1 + (hash(i, 1) % 4)::INT] AS channel,
  'https://example.com/item/' || hash(i, 2) % 50000 || '?ref=' || hash(i, 3) % 100 AS url,
  CASE WHEN i % 10 > 0 THEN ' coupon-' || hash(i, 4) % 5000 END AS coupon,
  strftime(TIMESTAMP '2024-01-01' + to_seconds(3 * i), '%Y-%m-%d %H:%M:%S') AS created,
  DATE '2020-01-01' + (hash(i, 5) % 1500)::INT AS signed_up,
  (hash(i, 6) % 100000 / 100)::DECIMAL(12, 2) AS amount,
  hash(i, 7) % 1000003 / 1000 - 500 AS score
FROM range({rows}) numbers(i)
"""


def write(folder: Path, rows: int) -> Path:
    """Writes the table as Parquet, and returns its folder."""
    table = folder / "events"
    table.mkdir()
    duck()(f"COPY ({QUERY.format(rows=rows)}) TO '{table}/events.parquet'")
    return table
