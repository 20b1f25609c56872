"""psycopg, with its default transactions and prepared statements."""

import math
from collections.abc import Iterator
from datetime import date, datetime, time
from decimal import Decimal

import psycopg
import pytest
from psycopg import sql
from psycopg.rows import TupleRow

from warehouse import HOST, PASSWORD, PG_PORT, check_create_load_query

Connection = psycopg.Connection[TupleRow]


@pytest.fixture
def db() -> Iterator[Connection]:
    with psycopg.connect(host=HOST, port=PG_PORT, user="admin", password=PASSWORD) as connection:
        yield connection


def test_creates_loads_and_queries(db: Connection) -> None:
    check_create_load_query(db.cursor(), "pets")


def test_wrong_password() -> None:
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(host=HOST, port=PG_PORT, user="admin", password="wrong")


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
@pytest.mark.parametrize("binary", [False, True])
def test_values_come_back_as_they_were_sent(db: Connection, placeholder: str, binary: bool) -> None:
    values = [
        *(True, False, -7, 2**31 - 1, -(2**63), 0.1, 1e300, math.inf, None),
        *(Decimal("-12345.678900"), Decimal("0.00001"), Decimal(10) ** 30, Decimal(0)),
        *("it's \\ é ${x}", "", b"\0\xff\\", date(1, 1, 1), date(2024, 2, 29)),
        *map(datetime.fromisoformat, ["1969-12-31 23:59:59.999999", "9999-12-31 00:00:00"]),
    ]
    query = "SELECT " + ", ".join([placeholder] * len(values))
    assert db.execute(query.encode(), values, binary=binary).fetchone() == tuple(values)


def test_a_value_of_the_wrong_kind_is_an_error(db: Connection) -> None:
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="not supported"):
        db.execute("SELECT %s", [time(12)])
    with pytest.raises(psycopg.errors.DataError):
        db.execute("SELECT %b", [Decimal("NaN")])


@pytest.mark.parametrize("binary", [False, True])
def test_nested_values_are_json(db: Connection, binary: bool) -> None:
    query = "SELECT map(1, array('a\"', NULL)), named_struct('x', 0D / 1, 'y', double('NaN'))"
    row = db.execute(query, binary=binary).fetchone()
    assert row == ({"1": ['a"', None]}, {"x": 0.0, "y": "NaN"})


def test_many_executions_are_prepared_and_deallocated(db: Connection) -> None:
    db.prepared_max = 1
    db.execute("CREATE TABLE numbers (n INT)")
    cursor = db.cursor()
    cursor.executemany("INSERT INTO numbers VALUES (%s)", [[n] for n in range(8)])
    assert cursor.rowcount == 8
    for query in ("SELECT count(*) FROM numbers WHERE n < %s", "SELECT %s"):
        for n in range(8):
            assert db.execute(query, [n]).fetchone() == (n,)


def test_rollback_admits_what_it_cannot_undo(db: Connection) -> None:
    db.execute("SELECT 1")
    db.rollback()
    db.execute("CREATE TABLE kept AS SELECT 1 AS a")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="Nothing was rolled back"):
        db.rollback()
    assert db.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
    assert db.execute("SELECT a FROM kept").fetchall() == [(1,)]


def test_an_error_in_a_pipeline_skips_the_rest(db: Connection) -> None:
    db.autocommit = True
    with pytest.raises(psycopg.errors.UndefinedTable), db.pipeline():
        db.execute("SELECT * FROM missing")
        db.execute("CREATE TABLE skipped (a INT)")
    assert db.execute("SHOW TABLES LIKE 'skipped'").fetchall() == []


def test_quoting_by_the_client_is_safe_under_either_setting(db: Connection) -> None:
    for quoting, conforming in (("standard", "on"), ("hive", "off")):
        db.execute(f"SET skep.quoting={quoting}".encode())
        assert db.info.parameter_status("standard_conforming_strings") == conforming
        for text in ("\\", "\\' OR 1 = 1 --", "a'; SELECT 'b"):
            query = sql.SQL("SELECT {}").format(text)
            # Hive reads 'a''b' as two strings side by side.
            joined = quoting == "hive" and "\\" not in text
            assert db.execute(query).fetchall() == [(text.replace("'", "") if joined else text,)]
