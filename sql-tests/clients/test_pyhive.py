"""PyHive, over SASL PLAIN and NOSASL."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import pytest
from pyhive import hive
from TCLIService.ttypes import TOperationState
from thrift.transport.TTransport import TTransportException

from warehouse import HOST, HS2_PORT, PASSWORD, check_create_load_query


def cursor(password: str = PASSWORD) -> Any:
    return hive.connect(HOST, HS2_PORT, username="admin", password=password, auth="CUSTOM").cursor()


def test_creates_loads_and_queries() -> None:
    check_create_load_query(cursor(), "pets")


def test_wrong_password() -> None:
    with pytest.raises(TTransportException, match="password authentication failed"):
        cursor("wrong")


def test_nosasl_needs_the_password_too() -> None:
    login: dict[str, Any] = {"username": "admin", "auth": "NOSASL"}
    with pytest.raises(hive.OperationalError, match="password authentication failed"):
        hive.connect(HOST, HS2_PORT, **login)
    plain = hive.connect(
        HOST, HS2_PORT, configuration={"skep.password": PASSWORD}, **login
    ).cursor()
    plain.execute("SET")
    assert PASSWORD not in str(plain.fetchall())


def test_types() -> None:
    query = cursor()
    query.execute(
        "SELECT true, 1Y, CAST(1.1 AS FLOAT), 1.25BD, TIMESTAMP '2020-01-02 03:04:05.5', "
        "unhex('00FF'), array('é'), NULL"
    )
    moment = datetime.fromisoformat("2020-01-02 03:04:05.500")
    assert query.fetchall() == [(True, 1, 1.1, Decimal("1.25"), moment, b"\0\xff", '["é"]', None)]


def test_asynchronous_execution_and_logs() -> None:
    query = cursor()
    query.execute("SELECT 1", async_=True)
    while query.poll().operationState != TOperationState.FINISHED_STATE:
        pass
    assert query.fetch_logs()
    assert query.fetchall() == [(1,)]


def test_missing_table_as_sqlalchemy_recognizes_it() -> None:
    with pytest.raises(hive.OperationalError, match=r"SemanticException.*Table not found"):
        cursor().execute("DESCRIBE missing")
