"""SQLAlchemy over PyHive, on both of HiveServer2's transports."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal

import pytest
import sqlalchemy as sa

from warehouse import HOST, HS2_PORT, HTTP_PORT, PASSWORD


@pytest.fixture(params=["binary", "http"])
def connection(request: pytest.FixtureRequest) -> Iterator[sa.Connection]:
    driver, port, auth = {
        "binary": ("hive", HS2_PORT, "CUSTOM"),
        "http": ("hive+http", HTTP_PORT, "BASIC"),
    }[request.param]
    url = sa.URL.create(driver, "admin", PASSWORD, HOST, port, "default", {"auth": auth})
    with sa.create_engine(url).connect() as opened:
        yield opened


def test_creates_reflects_and_queries(connection: sa.Connection) -> None:
    columns = [
        sa.Column("id", sa.Integer),
        sa.Column("name", sa.String(20)),
        sa.Column("paid", sa.Boolean),
        sa.Column("ratio", sa.Float),
        sa.Column("at", sa.DateTime),
    ]
    declared = sa.Table("sales", sa.MetaData(), *columns)
    declared.drop(connection, checkfirst=True)
    declared.create(connection)
    moment = datetime.fromisoformat("2024-02-29 12:30:00.250")
    rows = [(1, "it's 100%\t\\ é", True, 0.5, moment), (2, None, None, None, None)]
    connection.execute(declared.insert().values(rows))
    connection.execute(sa.text("ALTER TABLE sales ADD COLUMNS (price DECIMAL(5,2), day DATE)"))
    connection.execute(sa.text("UPDATE sales SET price = id * 1.25, day = '2024-01-01'"))

    inspector = sa.inspect(connection)
    assert "default" in inspector.get_schema_names()
    assert "sales" in inspector.get_table_names()
    assert not inspector.has_table("missing")
    sales = sa.Table("sales", sa.MetaData(), autoload_with=connection)
    assert sales.c.keys() == ["id", "name", "paid", "ratio", "at", "price", "day"]
    first = connection.execute(sales.select().where(sales.c.name == rows[0][1])).all()
    assert first == [(*rows[0], Decimal("1.25"), date(2024, 1, 1))]
    total = sa.func.sum(sales.c.price).label("total")
    grouped = sa.select(sales.c.day, total).group_by(sales.c.day).order_by(total).limit(5)
    assert connection.execute(grouped).all() == [(date(2024, 1, 1), Decimal("3.75"))]


def test_reflects_partition_columns(connection: sa.Connection) -> None:
    connection.execute(sa.text("CREATE TABLE IF NOT EXISTS logs (a INT) PARTITIONED BY (p STRING)"))
    inspector = sa.inspect(connection)
    assert [column["name"] for column in inspector.get_columns("logs")] == ["a", "p"]
    assert [index["column_names"] for index in inspector.get_indexes("logs")] == [["p"]]
