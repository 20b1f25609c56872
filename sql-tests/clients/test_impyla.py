"""impyla, over NOSASL and SASL PLAIN."""

from typing import Any

import pytest
from impala.dbapi import connect
from impala.error import HiveServer2Error
from thrift.transport.TTransport import TTransportException

from warehouse import HOST, HS2_PORT, PASSWORD, check_create_load_query


def nosasl(password: str) -> Any:
    return connect(HOST, HS2_PORT).cursor(user="admin", configuration={"skep.password": password})


def plain(password: str) -> Any:
    login = {"user": "admin", "password": password}
    return connect(HOST, HS2_PORT, auth_mechanism="PLAIN", **login).cursor()


def test_creates_loads_and_queries() -> None:
    check_create_load_query(nosasl(PASSWORD), "over_nosasl")
    check_create_load_query(plain(PASSWORD), "over_plain")


def test_wrong_password() -> None:
    with pytest.raises(HiveServer2Error, match="password authentication failed"):
        nosasl("wrong")
    with pytest.raises(HiveServer2Error, match=r"skep\.password"):
        connect(HOST, HS2_PORT).cursor(user="admin")
    with pytest.raises(TTransportException, match="password authentication failed"):
        plain("wrong")


def test_metadata() -> None:
    cursor = nosasl(PASSWORD)
    cursor.execute("CREATE TABLE described (a INT, b STRING)")
    assert cursor.database_exists("default")
    assert cursor.table_exists("described", "default")
    assert cursor.get_table_schema("described", "default") == [("a", "INT"), ("b", "STRING")]


def test_a_result_of_many_fetches() -> None:
    cursor = nosasl(PASSWORD)
    cursor.execute("SELECT posexplode(split(space(29999), ' '))")
    assert [row[0] for row in cursor] == list(range(30000))
