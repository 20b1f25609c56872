"""Superset, through the API that its pages use: connect, browse, add a dataset, draw a chart."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import psycopg2
import pytest

from warehouse import HOST, HS2_PORT, PASSWORD, PG_PORT

Api = Callable[..., Any]
LOGIN = f"admin:{quote(PASSWORD, safe='')}@{HOST}"
URIS = {
    "postgresql": f"postgresql://{LOGIN}:{PG_PORT}/sales",
    "hive": f"hive://{LOGIN}:{HS2_PORT}/sales?auth=CUSTOM",
}
TOTALS = {
    "PT1H": {"2024-01-15 10": 3, "2024-02-29 23": 4, "2024-04-01 00": 8},
    "P1D": {"2024-01-15": 3, "2024-02-29": 4, "2024-04-01": 8},
    "P1M": {"2024-01-01": 3, "2024-02-01": 4, "2024-04-01": 8},
    "P3M": {"2024-01-01": 7, "2024-04-01": 8},
    "P1Y": {"2024-01-01": 15},
}
ONLY_POSTGRESQL = {
    "PT15M": {"2024-01-15 10:00": 1, "2024-01-15 10:45": 2, "2024-02-29 23:45": 4, "2024-04-01": 8},
    "P1W": {"2024-01-15": 3, "2024-02-26": 4, "2024-04-01": 8},
}


@pytest.fixture(scope="module")
def api(tmp_path_factory: pytest.TempPathFactory) -> Api:
    with psycopg2.connect(host=HOST, port=PG_PORT, user="admin", password=PASSWORD) as db:
        db.cursor().execute("""
            CREATE DATABASE sales; CREATE TABLE sales.orders (placed TIMESTAMP, amount INT);
            INSERT INTO sales.orders VALUES ('2024-01-15 10:05:00', 1), ('2024-01-15 10:50:00', 2),
              ('2024-02-29 23:59:59', 4), ('2024-04-01 00:00:00', 8),
              ('2023-12-31 00:00:00', 16)""")

    home = tmp_path_factory.mktemp("superset")
    settings = f"SECRET_KEY = '{os.urandom(32).hex()}'\nWTF_CSRF_ENABLED = False\n"
    (home / "settings.py").write_text(settings, encoding="utf-8")
    os.environ.update(SUPERSET_HOME=str(home), SUPERSET_CONFIG_PATH=str(home / "settings.py"))
    # It reads these variables as it is imported.
    from flask_appbuilder import Model
    from superset.app import create_app
    from superset.extensions import appbuilder, db

    app = create_app()
    with app.app_context():
        Model.metadata.create_all(db.engine)
        appbuilder.add_permissions(update_perms=True)
        appbuilder.sm.sync_role_definitions()
        role = appbuilder.sm.find_role("Admin")
        appbuilder.sm.add_user("analyst", "An", "Alyst", "analyst@example.org", role, "secret")
    client = app.test_client()
    login = {"username": "analyst", "password": "secret", "provider": "db"}
    token = client.post("/api/v1/security/login", json=login).json["access_token"]

    def call(path: str, **body: Any) -> Any:
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {token}"}
        response = client.open(f"/api/v1/{path}", method=method, json=body or None, headers=headers)
        assert response.status_code in (200, 201), response.text
        return response.json

    return call


@pytest.mark.parametrize("protocol", URIS)
def test_draws_a_chart_by_time_grain(api: Api, protocol: str) -> None:
    connection = {"database_name": protocol, "sqlalchemy_uri": URIS[protocol]}
    api("database/test_connection/", **connection)
    database = api("database/", **connection)["id"]
    assert "sales" in api(f"database/{database}/schemas/")["result"]
    tables = api(f"database/{database}/tables/?q=(schema_name:sales)")["result"]
    assert [table["value"] for table in tables] == ["orders"]
    described = api(f"database/{database}/table_metadata/?name=orders&schema=sales")
    assert [column["name"] for column in described["columns"]] == ["placed", "amount"]
    preview = api("sqllab/execute/", database_id=database, sql=described["selectStar"])
    assert len(preview["data"]) == 5

    dataset = api("dataset/", database=database, schema="sales", table_name="orders")["id"]
    metric = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "amount"}}
    year = {"col": "placed", "op": "TEMPORAL_RANGE", "val": "2024-01-01 : 2025-01-01"}
    for grain, totals in (TOTALS | (ONLY_POSTGRESQL if protocol == "postgresql" else {})).items():
        axis = {"columnType": "BASE_AXIS", "label": "placed", "sqlExpression": "placed"}
        query = {"columns": [axis | {"timeGrain": grain}], "metrics": [metric], "filters": [year]}
        context = {"datasource": {"id": dataset, "type": "table"}, "queries": [query]}
        chart = api(
            "chart/",
            slice_name=f"{protocol} {grain}",
            viz_type="echarts_timeseries_line",
            datasource_id=dataset,
            datasource_type="table",
            query_context=json.dumps(context),
        )["id"]
        [series] = api(f"chart/{chart}/data/")["result"]
        drawn = {point["placed"]: point["SUM(amount)"] for point in series["data"]}
        assert drawn == {milliseconds(start): total for start, total in totals.items()}, grain


def milliseconds(time: str) -> float:
    return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() * 1000
