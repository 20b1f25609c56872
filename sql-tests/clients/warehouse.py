"""The server that these tests talk to: the one that has $SKEP_DATA open, beside pets.csv."""

import json
import os
from pathlib import Path
from typing import Any

DATA = Path(os.environ["SKEP_DATA"])
PASSWORD = (DATA / "admin-password").read_text(encoding="utf-8").rstrip("\n")
ADDRESSES = json.loads((DATA / "server.json").read_text(encoding="utf-8"))
HOST = "127.0.0.1"
HS2_PORT = int(ADDRESSES["hs2"].rpartition(":")[2])
HTTP_PORT = int(ADDRESSES["http"].rpartition(":")[2])
PG_PORT = int(ADDRESSES["pg"].rpartition(":")[2])
HTTP_PORT = int(ADDRESSES["http"].rpartition(":")[2])


def check_create_load_query(cursor: Any, table: str) -> None:
    """Take a table through its life with any DB-API cursor."""
    delimited = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
    cursor.execute(f"CREATE TABLE {table} (name STRING, legs INT) {delimited}")
    cursor.execute(f"LOAD DATA LOCAL INPATH 'pets.csv' INTO TABLE {table}")
    cursor.execute(f"SELECT name, legs * 2 AS paired FROM {table} ORDER BY name")
    assert [column[0] for column in cursor.description] == ["name", "paired"]
    assert cursor.fetchall() == [("cat", 8), ("hen", 4), ("snake", None)]
