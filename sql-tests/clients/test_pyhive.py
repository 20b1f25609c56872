"""PyHive, over SASL PLAIN and NOSASL."""

from datetime import datetime
from decimal import Decimal
from typing import Any

import pytest
from pyhive import hive
from TCLIService import ttypes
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
    with pytest.raises(hive.OperationalError, match=r"SemanticException.*Table not found missing"):
        cursor().execute("DESCRIBE missing")


@pytest.mark.parametrize("version", range(12))
def test_each_protocol_version(version: int) -> None:
    """Thrift's generated code reads rows before V6, and columns from then on."""
    client = cursor()._connection.client
    opened = client.OpenSession(ttypes.TOpenSessionReq(client_protocol=version))
    assert opened.serverProtocolVersion == min(version, 10)
    query = (
        "SELECT b, 1Y, 2S, i, 4L, 0.5D, s, CAST('c' AS CHAR(1)), "
        "CAST(NULL AS TIMESTAMP WITH LOCAL TIME ZONE) "
        "FROM (SELECT stack(2, NULL, NULL, NULL, true, 3, 'é') AS (b, i, s)) t"
    )
    request = ttypes.TExecuteStatementReq(opened.sessionHandle, query)
    handle = client.ExecuteStatement(request).operationHandle
    schema = client.GetResultSetMetadata(ttypes.TGetResultSetMetadataReq(handle)).schema
    char, zoned = (column.typeDesc.types[0].primitiveEntry.type for column in schema.columns[-2:])
    assert (char, zoned) == (19 if version >= 3 else 7, 22 if version >= 10 else 7)
    results = client.FetchResults(ttypes.TFetchResultsReq(handle, maxRows=10)).results
    if version >= 5:
        assert (results.rows, results.columns[6].stringVal.values) == ([], ["", "é"])
        return
    cells = [[list(filter(None, vars(c).values())) for c in row.colVals] for row in results.rows]
    assert [[cell.value for (cell,) in row] for row in cells] == [
        [None, 1, 2, None, 4, 0.5, None, "c", None],
        [True, 1, 2, 3, 4, 0.5, "é", "c", None],
    ]
