"""Real clients must find Skep as they find a real PostgreSQL with the same tables."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import asyncpg
import pytest
import sqlalchemy

from twins import addresses, connect

HERE = Path(__file__).parent
JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
ODBC_DRIVER = "PostgreSQL Unicode"
# A text table cannot hold a line break. PostgreSQL keeps any setting that has a dot in its name.
ORC = "SELECT set_config('hive.default.fileformat', 'ORC', false)"
TABLES = ["customers", "kinds", "orders"]

Address = dict[str, str]


def assert_alike(observe: Callable[[Address], object]) -> None:
    """What a client observes of Skep must be what it observes of PostgreSQL, and not nothing."""
    skep, postgres = addresses()
    expected = observe(postgres)
    assert expected
    assert observe(skep) == expected


def queries(name: str) -> list[str]:
    return (HERE / name).read_text(encoding="utf-8").split(";\n\n")


def run(command: list[str], address: Address, text: str = "") -> str:
    names = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "password": "PGPASSWORD"}
    variables = {names.get(key, "PGDATABASE"): value for key, value in address.items()}
    environment = os.environ | variables | {"LC_ALL": "C.UTF-8", "TZ": "UTC"}
    done = subprocess.run(
        command, input=text, env=environment, capture_output=True, encoding="utf-8", check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def psql(address: Address, script: str) -> str:
    return run(["psql", "-Xw", "-v", "ON_ERROR_STOP=1"], address, script)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("query", queries("pg_catalog_queries.sql"), ids=lambda _: "")
def test_catalog_query(query: str, binary: bool) -> None:
    def observe(address: Address) -> object:
        with connect(address) as db:
            cursor = db.execute(query.encode(), binary=binary)
            return [column[:2] for column in cursor.description or []], cursor.fetchall()

    assert_alike(observe)


@pytest.mark.parametrize("query", queries("pg_spellings.sql"), ids=lambda _: "")
def test_spelling(query: str) -> None:
    def observe(address: Address) -> object:
        with connect(address) as db:
            return db.execute(query.encode()).fetchall()

    assert_alike(observe)


@pytest.mark.parametrize(
    "command",
    [
        *(r"\d", r"\dt", r"\dv", r"\di", r"\dt shop.*s", r"\dn shop", r"\dn+ shop", r"\dp orders"),
        *(r"\d customers", r"\d+ customers", r"\d orders", r"\d+ kinds", r"\d big_orders"),
        *(r"\d orders_key", r"\df", r"\dT", r"\dD", r"\dy", r"\dRp", r"\ddp", r"\dx none"),
        *(r"\dd", r"\dO", r"\da"),
    ],
)
def test_psql_describes(command: str) -> None:
    assert_alike(lambda address: psql(address, command))


def test_psql_lists_what_is_skeps_own() -> None:
    skep, _ = addresses()
    script = """\\a \\t
        CREATE ROLE readers; CREATE USER ann PASSWORD 'secret'; GRANT ROLE readers TO USER ann;
        CREATE TEMPORARY MACRO twice (x INT) 2 * x;
        \\l+ \\du \\df \\df+ substr \\dt+ \\d+ big_orders \\sv big_orders"""
    printed = psql(skep, script)
    for line in (
        "default|public|UTF8|C|C|",
        "|The shop\n",
        "admin|Superuser, Create role, Create DB",
        "ann|Create DB|{readers}\n",
        "readers|Cannot login|{}\n",
        'shop|twice|"any"|x integer|func\n',
        'pg_catalog|substr|"any"|text, start[, length]|func|',
        "shop|customers|table|admin|permanent|heap||Who buys\n",
        "SELECT id, total FROM orders WHERE total > 100",
    ):
        assert line in printed


@pytest.mark.parametrize(
    "options",
    [
        "",
        "(FORMAT text, DELIMITER '|', NULL 'nil', HEADER)",
        "WITH CSV HEADER",
        r"(FORMAT csv, DELIMITER ';', QUOTE '''', ESCAPE '\', NULL 'nil')",
        "(FORMAT binary)",
    ],
)
def test_psql_copies_the_same_bytes_out_and_in(options: str, tmp_path: Path) -> None:
    first, second = tmp_path / "first", tmp_path / "second"

    def observe(address: Address) -> object:
        script = f"""
            \\copy (SELECT * FROM kinds ORDER BY n) TO '{first}' {options}
            {ORC}; CREATE TEMPORARY TABLE again AS SELECT * FROM kinds WHERE false;
            \\copy again FROM '{first}' {options}
            \\copy (SELECT * FROM again ORDER BY n) TO '{second}' {options}"""
        assert psql(address, script).count("COPY 3") == 3
        assert first.read_bytes() == second.read_bytes()
        return first.read_bytes()

    assert_alike(observe)


@pytest.mark.parametrize(
    ("options", "data"),
    [
        ("", "a\\tb\\x41\\101\\\\\\q\t\\N\n\\\\N\t\n\\.\n"),
        ("", "a\tb\r\nc\td"),
        ("CSV", 'a"b,"c,"d""\r\ne"\r\n"",\r\n'),
        ("CSV", "a,b\rc,d\r"),
        ("(FORMAT csv, HEADER match, FORCE_NULL (a), FORCE_NOT_NULL (b))", 'a,b\n"",\n,""\n'),
        (r"CSV QUOTE '|' ESCAPE '\'", "|a\\|b\\\\c\\d|,|x||y|\n"),
    ],
)
def test_copy_reads_the_same_values_however_the_data_is_cut(options: str, data: str) -> None:
    def observe(address: Address) -> object:
        with connect(address) as db:
            db.execute(f"{ORC}; CREATE TEMPORARY TABLE pairs (a TEXT, b TEXT)".encode())
            for pieces in ([data], list(data)):
                with db.cursor().copy(f"COPY pairs FROM STDIN {options}".encode()) as copy:
                    for piece in pieces:
                        copy.write(piece)
            return db.execute("SELECT * FROM pairs ORDER BY a, b").fetchall()

    assert_alike(observe)


def test_sqlalchemy_reflects() -> None:
    def observe(address: Address) -> object:
        engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=address)
        found, tables = sqlalchemy.inspect(engine), sqlalchemy.MetaData()
        tables.reflect(engine, views=True)
        orders = tables.tables["orders"]
        query = sqlalchemy.select(sqlalchemy.func.sum(orders.c.total).label("Total")).select_from(
            orders.join(tables.tables["customers"])
        )
        with engine.connect() as db:
            rows = db.execute(query.where(orders.c.id.in_([1, 2]))).mappings().all()
        getters = (
            *(found.get_columns, found.get_pk_constraint, found.get_foreign_keys),
            *(found.get_unique_constraints, found.get_indexes, found.get_table_comment),
        )
        return (
            "shop" in found.get_schema_names(),
            sorted(found.get_table_names()),
            found.get_view_names(),
            found.has_table("missing"),
            *(repr(get(table)) for get in getters for table in TABLES),
            rows,
        )

    assert_alike(observe)


def test_asyncpg_binds_arrays_and_copies() -> None:
    async def observe(address: Address) -> object:
        login = {key: address[key] for key in ("host", "port", "user", "password")}
        async with asyncpg.create_pool(**login, database="shop", min_size=1, max_size=1) as pool:
            kinds = await pool.fetch("SELECT * FROM kinds WHERE n = ANY ($1) ORDER BY n", [1, 3])
            named = "SELECT relname FROM pg_class WHERE relname = ANY ($1) ORDER BY 1"
            names = await pool.fetch(named, ["orders", "kinds", "none"])
            await pool.execute("CREATE TEMPORARY TABLE again AS SELECT * FROM kinds WHERE false")
            await pool.copy_records_to_table("again", records=kinds)
            again = await pool.fetch("SELECT * FROM again ORDER BY n")
            return [tuple(row) for row in (*kinds, *names, *again)]

    assert_alike(lambda address: asyncio.run(observe(address)))


@pytest.mark.parametrize("options", ["", "UseDeclareFetch=1;Fetch=2;UseServerSidePrepare=0"])
def test_odbc(options: str) -> None:
    pyodbc = pytest.importorskip("pyodbc", reason="unixODBC is not installed", exc_type=ImportError)
    if ODBC_DRIVER not in pyodbc.drivers():
        pytest.skip("odbc-postgresql is not installed")
    values = [
        *(7, True, -(2**63), 0.5, Decimal("-12.3400"), "it's \\ é", b"\0\xff", date(2024, 2, 29)),
        datetime.fromisoformat("2024-02-29 13:45:56.789"),
    ]

    def observe(address: Address) -> object:
        login = "Server={host};Port={port};Uid={user};Pwd={password};Database={dbname}"
        db = pyodbc.connect(f"Driver={{{ODBC_DRIVER}}};{login.format(**address)};{options}")
        cursor = db.cursor()
        schemas = cursor.tables(catalog="", schema="%", table="").fetchall()
        seen: list[object] = ["shop" in [row.table_schem for row in schemas]]
        seen += [tuple(row[:4]) for row in cursor.tables(schema="shop")]
        for table in TABLES:
            seen += [tuple(row[:18]) for row in cursor.columns(schema="shop", table=table)]
            seen += map(tuple, cursor.primaryKeys(table, schema="shop"))
            seen += map(tuple, cursor.foreignKeys(foreignTable=table, foreignSchema="shop"))
            seen += [tuple(row[:10]) for row in cursor.statistics(table, schema="shop")]
        cursor.execute(ORC)
        cursor.execute("CREATE TEMPORARY TABLE again AS SELECT * FROM kinds")
        columns = "n, flag, big, wide, exact, words, bytes, born, seen"
        marks = ", ".join("?" * len(values))
        cursor.execute(f"INSERT INTO again ({columns}) VALUES ({marks})", values)
        db.commit()
        with pytest.raises(pyodbc.ProgrammingError):
            cursor.execute("SELECT * FROM missing")
        seen += map(tuple, cursor.execute("SELECT * FROM again WHERE n > ? ORDER BY n", 0))
        seen += [column[:2] for column in cursor.description]
        db.close()
        return seen

    assert_alike(observe)


def test_jdbc(tmp_path: Path) -> None:
    if not (JDBC_DRIVER.exists() and shutil.which("javac")):
        pytest.skip("libpostgresql-jdbc-java or a JDK is not installed")
    compiler = ["javac", "-Xlint:all,-path", "-Werror", "-encoding", "UTF-8", "-cp", JDBC_DRIVER]
    subprocess.run([*compiler, "-d", tmp_path, HERE / "PgJdbc.java"], check=True)
    java = ["java", "-cp", f"{JDBC_DRIVER}:{tmp_path}", "PgJdbc"]
    assert_alike(lambda address: run(java, address).splitlines())
