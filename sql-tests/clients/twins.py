"""The same tables in Skep and in a real PostgreSQL, whose answers are the expected ones.

$POSTGRES_URL names a superuser, and an empty database called shop.
"""

import functools
import os
from collections import defaultdict

import psycopg
from psycopg import conninfo, sql

from warehouse import HOST, PASSWORD, PG_PORT

TABLES = """
CREATE TABLE customers (
  id BIGINT NOT NULL, name VARCHAR(40) NOT NULL {comment}, country CHAR(2),
  CONSTRAINT customers_key PRIMARY KEY (id) {unenforced},
  CONSTRAINT customers_name UNIQUE (name, country) {unenforced}
) {table_comment};
CREATE TABLE orders (
  id BIGINT NOT NULL, customer BIGINT, total DECIMAL(12, 2) DEFAULT 0, placed TIMESTAMP,
  CONSTRAINT orders_key PRIMARY KEY (id) {unenforced},
  CONSTRAINT orders_customer FOREIGN KEY (customer) REFERENCES customers (id) {unenforced}
);
CREATE TABLE kinds (
  n INT, flag BOOLEAN, small SMALLINT, big BIGINT, single REAL, wide DOUBLE PRECISION,
  exact DECIMAL(20, 4), words TEXT, short VARCHAR(8), padded CHAR(4), bytes BYTEA, born DATE,
  seen TIMESTAMP, instant TIMESTAMPTZ
) {stored};
CREATE VIEW big_orders AS SELECT id, total FROM orders WHERE total > 100;
INSERT INTO customers VALUES (1, 'Ann', 'fr'), (2, 'Bob', NULL);
INSERT INTO orders VALUES
  (1, 1, 150.25, TIMESTAMP '2024-02-29 13:45:56.789'), (2, 1, 20, TIMESTAMP '2023-01-01 00:00:00'),
  (3, 2, NULL, TIMESTAMP '1969-12-31 23:59:59.5'), (4, 2, 7.5, NULL);
INSERT INTO kinds VALUES
  (1, true, -32768, 9223372036854775807, 1.5, -0.125, -1234567890123456.7891, 'it''s "é", \\ ok',
   'a	b', 'ab', '\\x00ff5c'::bytea, DATE '2024-02-29', TIMESTAMP '1969-12-31 23:59:59.999999',
   TIMESTAMPTZ '2024-06-01 12:00:00.25+02:00');
INSERT INTO kinds VALUES
  (2, false, 0, 0, 0.25, 2.5, 0.5, '', E'x\\ny', 'abcd', '\\x'::bytea, DATE '1900-01-01',
   TIMESTAMP '9999-12-31 00:00:00', TIMESTAMPTZ '1999-01-01 00:00:00+00:00');
INSERT INTO kinds (n) VALUES (3);
"""


@functools.cache
def addresses() -> tuple[dict[str, str], dict[str, str]]:
    """Makes the tables, and gives the connection parameters of Skep and of PostgreSQL."""
    skep = {"host": HOST, "port": str(PG_PORT), "user": "admin", "password": PASSWORD}
    with connect(skep) as db:
        db.execute("CREATE DATABASE shop COMMENT 'The shop'; USE shop")
        tables = TABLES.format(
            comment="COMMENT 'As written'",
            table_comment="COMMENT 'Who buys'",
            unenforced="DISABLE NOVALIDATE",
            stored="STORED AS ORC",
        )
        db.execute(tables.encode())

    with psycopg.connect(os.environ["POSTGRES_URL"], autocommit=True) as db:
        postgres = skep | {"port": str(db.info.port)}
        db.execute(sql.SQL("CREATE USER admin SUPERUSER PASSWORD {}").format(PASSWORD))
        db.execute("ALTER USER admin SET search_path = shop; ALTER USER admin SET timezone = 'UTC'")
        db.execute("SET ROLE admin; CREATE SCHEMA shop; SET search_path = shop")
        db.execute(TABLES.format_map(defaultdict(str)).encode())
        db.execute(
            "COMMENT ON SCHEMA shop IS 'The shop'; COMMENT ON TABLE customers IS 'Who buys';"
            "COMMENT ON COLUMN customers.name IS 'As written'"
        )
    return skep | {"dbname": "shop"}, postgres | {"dbname": "shop"}


def connect(address: dict[str, str]) -> psycopg.Connection[psycopg.rows.TupleRow]:
    return psycopg.connect(conninfo.make_conninfo(**address), autocommit=True)
