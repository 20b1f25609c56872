"""pyarrow reads the ORC and Parquet that Skep writes, and the reverse."""

from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from pyarrow import orc, parquet
from pyhive import hive

from warehouse import HOST, HS2_PORT, PASSWORD

# Each column's Hive type, a value in HiveQL, and the same value for pyarrow.
COLUMNS: list[tuple[str, str, Any, Any]] = [
    ("boolean", "true", pa.bool_(), True),
    ("tinyint", "-128", pa.int8(), -128),
    ("smallint", "32767", pa.int16(), 32767),
    ("int", "-7", pa.int32(), -7),
    ("bigint", "9223372036854775807", pa.int64(), 2**63 - 1),
    ("float", "1.5", pa.float32(), 1.5),
    ("double", "-0.1", pa.float64(), -0.1),
    ("decimal(5,2)", "-1.25", pa.decimal128(5, 2), Decimal("-1.25")),
    ("decimal(38,1)", "1" * 37 + ".5BD", pa.decimal128(38, 1), Decimal("1" * 37 + ".5")),
    ("string", "'é日本'", pa.string(), "é日本"),
    ("varchar(3)", "'abc'", pa.string(), "abc"),
    ("binary", "unhex('00FF')", pa.binary(), b"\x00\xff"),
    ("date", "DATE '0001-01-01'", pa.date32(), date(1, 1, 1)),
    (
        "timestamp",
        "TIMESTAMP '1969-12-31 23:59:58.000001'",
        pa.timestamp("us"),
        datetime.fromisoformat("1969-12-31 23:59:58.000001"),
    ),
    ("array<int>", "array(1, NULL)", pa.list_(pa.int32()), [1, None]),
    ("map<string,int>", "map('k', 1)", pa.map_(pa.string(), pa.int32()), [("k", 1)]),
    ("struct<x:int>", "named_struct('x', 1)", pa.struct({"x": pa.int32()}), {"x": 1}),
]
DECLARED = ", ".join(f"c{index} {column[0]}" for index, column in enumerate(COLUMNS))
TABLE = pa.table(
    {f"c{index}": pa.array([column[3], None], column[2]) for index, column in enumerate(COLUMNS)}
)


@pytest.fixture
def cursor() -> Iterator[Any]:
    with hive.connect(HOST, HS2_PORT, username="admin", password=PASSWORD, auth="CUSTOM") as it:
        yield it.cursor()


def create(cursor: Any, columns: str, stored_as: str, folder: Path) -> str:
    name = f"t{abs(hash(folder))}"
    location = f"LOCATION '{folder.as_uri()}'"
    cursor.execute(f"CREATE EXTERNAL TABLE {name} ({columns}) STORED AS {stored_as} {location}")
    return name


def rows(cursor: Any, table: str) -> Any:
    cursor.execute(f"SELECT * FROM {table}")
    return cursor.fetchall()


@pytest.mark.parametrize(
    ("stored_as", "codec"),
    [("orc", codec) for codec in ("NONE", "ZLIB", "SNAPPY", "ZSTD", "LZ4")]
    + [("parquet", codec) for codec in ("NONE", "GZIP", "SNAPPY", "ZSTD")],
)
def test_files_pass_both_ways(cursor: Any, tmp_path: Path, stored_as: str, codec: str) -> None:
    ours = create(cursor, DECLARED, stored_as, tmp_path / "ours")
    key = {"orc": "orc.compress", "parquet": "parquet.compression"}[stored_as]
    cursor.execute(f"SET {key}={codec}")
    values = ", ".join(f"if(n = 1, {column[1]}, NULL)" for column in COLUMNS)
    cursor.execute(f"INSERT INTO {ours} SELECT {values} FROM (SELECT explode(array(1, 2)) AS n) t")
    library = {"orc": orc, "parquet": parquet}[stored_as]
    (file,) = (tmp_path / "ours").glob("0*")
    assert library.read_table(file).to_pylist() == TABLE.to_pylist()

    (tmp_path / "theirs").mkdir()
    compression = "UNCOMPRESSED" if (stored_as, codec) == ("orc", "NONE") else codec
    library.write_table(TABLE, tmp_path / "theirs" / "file", compression=compression)
    theirs = create(cursor, DECLARED, stored_as, tmp_path / "theirs")
    assert rows(cursor, theirs) == rows(cursor, ours)


def test_int96_holds_the_first_and_last_years(cursor: Any, tmp_path: Path) -> None:
    times = [datetime.fromisoformat(time) for time in ("0001-01-01", "9999-12-31 23:59:59.999999")]
    table = pa.table({"t": times})
    parquet.write_table(table, tmp_path / "file", use_deprecated_int96_timestamps=True)
    assert rows(cursor, create(cursor, "t timestamp", "parquet", tmp_path)) == [(t,) for t in times]


def test_a_flipped_byte_fails_its_page_checksum(cursor: Any, tmp_path: Path) -> None:
    file = tmp_path / "flipped"
    parquet.write_table(
        pa.table({"n": [0x1111111111111111]}),
        file,
        compression="NONE",
        write_statistics=False,
        write_page_checksum=True,
    )
    file.write_bytes(file.read_bytes().replace(b"\x11" * 8, b"\x11" * 7 + b"\x10"))
    table = create(cursor, "n bigint", "parquet", tmp_path)
    with pytest.raises(hive.OperationalError, match=r"flipped.*CRC"):
        rows(cursor, table)


def test_numbers_that_do_not_fit_are_null(cursor: Any, tmp_path: Path) -> None:
    table = pa.table(
        {
            "u": pa.array([255, 2**32 - 1], pa.uint32()),
            "d": [Decimal("2.0"), Decimal("2.5")],
            "m": [[{"k": 1, "v": 2}, {"k": 1, "v": 3}], None],
            "s": [b"\xff", b"ok"],
        }
    )
    parquet.write_table(table, tmp_path / "file")
    name = create(cursor, "u int, d int, m map<int,int>, s string", "parquet", tmp_path)
    assert rows(cursor, name) == [(255, 2, "{1:3}", "\ufffd"), (None, None, None, "ok")]
