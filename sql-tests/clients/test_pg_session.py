"""Cursors, COPY and the state of a connection, where Skep has rules of its own."""

import random
from collections.abc import Iterator

import psycopg
import pytest
from psycopg import errors
from psycopg.rows import TupleRow

from warehouse import HOST, PASSWORD, PG_PORT

Connection = psycopg.Connection[TupleRow]
NUMBERS = "SELECT pos FROM (SELECT posexplode(split(space(19999), ' '))) t ORDER BY pos"


def connect(user: str = "admin", password: str = PASSWORD, options: str = "") -> Connection:
    return psycopg.connect(
        host=HOST, port=PG_PORT, user=user, password=password, options=options, autocommit=True
    )


@pytest.fixture
def db() -> Iterator[Connection]:
    with connect() as connection:
        yield connection


def value(db: Connection, query: str) -> object:
    [(only,)] = db.execute(query.encode()).fetchall()
    return only


def copy_in(db: Connection, target: str, data: bytes, options: str = "") -> int:
    cursor = db.cursor()
    with cursor.copy(f"COPY {target} FROM STDIN {options}".encode()) as copy:
        copy.write(data)
    return cursor.rowcount


def copy_out(db: Connection, source: str, options: str = "") -> bytes:
    with db.cursor().copy(f"COPY {source} TO STDOUT {options}".encode()) as copy:
        return b"".join(copy)


@pytest.mark.parametrize("binary", [False, True])
def test_a_cursor_goes_forward_in_parts(db: Connection, binary: bool) -> None:
    with db.transaction(), db.cursor("Numbers", binary=binary) as cursor:
        cursor.execute(f"SELECT * FROM ({NUMBERS}) n WHERE pos >= %s ORDER BY 1".encode(), [5])
        assert cursor.fetchmany(2) == [(5,), (6,)]
        cursor.scroll(9993)
        assert cursor.fetchone() == (10000,)
        assert value(db, "SELECT name FROM pg_cursors") == "Numbers"
        with pytest.raises(errors.FeatureNotSupported, match="only goes forward"):
            cursor.scroll(-1)
        assert cursor.fetchall() == [(n,) for n in range(10001, 20000)]
        assert cursor.fetchone() is None


def test_a_cursor_ends_with_its_transaction_unless_it_is_held(db: Connection) -> None:
    declare = "DECLARE a CURSOR FOR SELECT 1; DECLARE b CURSOR WITH HOLD FOR SELECT version()"
    db.execute(f"BEGIN; {declare}; COMMIT".encode())
    assert str(value(db, "FETCH NEXT FROM b")).startswith("PostgreSQL 16")
    for statement, error in {
        "FETCH a": errors.InvalidCursorName,
        "DECLARE b CURSOR WITH HOLD FOR SELECT 1": errors.DuplicateCursor,
        "DECLARE c CURSOR FOR SELECT 1": errors.NoActiveSqlTransaction,
        "DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT 1": errors.FeatureNotSupported,
        "DECLARE c CURSOR WITH HOLD FOR DROP TABLE t": errors.ProgrammingError,
        "CLOSE ALL; CLOSE b": errors.InvalidCursorName,
    }.items():
        with pytest.raises(error):
            db.execute(statement.encode())


def test_a_savepoint_admits_what_it_cannot_undo(db: Connection) -> None:
    db.execute("BEGIN; CREATE TEMPORARY TABLE t (a INT); SAVEPOINT s; SELECT 1; ROLLBACK TO s")
    db.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(errors.FeatureNotSupported, match=r"Nothing was rolled back.* 1 have"):
        db.execute("ROLLBACK TO SAVEPOINT s")
    with pytest.raises(errors.InvalidSavepointSpecification):
        db.execute("RELEASE s; RELEASE s")
    db.execute("COMMIT")
    assert value(db, "SELECT a FROM t") == 1


@pytest.mark.parametrize(
    "mode",
    [
        "BEGIN READ ONLY",
        "START TRANSACTION; SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
        "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
        "SET default_transaction_read_only = true",
    ],
)
def test_a_read_only_transaction_refuses_writes(db: Connection, mode: str) -> None:
    db.execute("CREATE TEMPORARY TABLE t (a INT); PREPARE p AS INSERT INTO t VALUES (1)")
    db.execute(mode.encode())
    assert value(db, "SHOW transaction_read_only") == "on"
    writes = "DROP TABLE t", "WITH w AS (SELECT 1) INSERT INTO t SELECT * FROM w", "EXECUTE p"
    for write in (*writes, "COPY t FROM STDIN"):
        with pytest.raises(errors.ReadOnlySqlTransaction):
            db.execute(write.encode())
    assert value(db, "WITH w AS (SELECT * FROM t) SELECT count(*) FROM w") == 0
    db.execute("COMMIT; RESET ALL; EXECUTE p")


def test_a_stricter_isolation_level_gets_a_warning(db: Connection) -> None:
    warnings: list[str | None] = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert "READ COMMITTED" in str(warnings)


def test_parameters_go_back_to_what_the_client_logged_in_with() -> None:
    with connect(options="-c TimeZone=Asia/Tokyo") as db:
        db.execute("CREATE DATABASE elsewhere; BEGIN; SET LOCAL TimeZone = 'GMT+3'")
        assert value(db, "SELECT from_unixtime(0)") == "1969-12-31 21:00:00"
        assert db.info.parameter_status("TimeZone") == "GMT+3"
        db.execute("COMMIT")
        assert value(db, "SHOW TIME ZONE") == "Asia/Tokyo"
        for reset in ("RESET ALL", "DISCARD ALL", "RESET timezone; SET search_path TO DEFAULT"):
            db.execute("SELECT set_config('TimeZone', 'utc', false); SET SCHEMA 'elsewhere'")
            assert (
                value(db, "SELECT current_setting('timezone') || current_schema") == "UTCelsewhere"
            )
            db.execute(reset.encode())
            assert (
                value(db, "SELECT current_schema || from_unixtime(0)")
                == "default1970-01-01 09:00:00"
            )
            assert value(db, "SELECT a FROM (SELECT 7 AS a) t GROUP BY 1") == 7


def test_discard_leaves_nothing_for_the_next_user_of_a_pool(db: Connection) -> None:
    db.execute("CREATE TEMPORARY TABLE t (a INT); CREATE TEMPORARY MACRO m () 1")
    db.execute("PREPARE p AS SELECT $1; DECLARE c CURSOR WITH HOLD FOR SELECT 1; SET my.key = 1")
    assert value(db, "EXECUTE p (5)") == 5
    db.execute("DISCARD ALL")
    for use in ("SELECT * FROM t", "SELECT m()", "DEALLOCATE p", "FETCH c", "SET my.key"):
        with pytest.raises(psycopg.DatabaseError):
            db.execute(use.encode())
    db.execute("CREATE TEMPORARY TABLE t (a INT); DISCARD TEMP; CREATE TEMPORARY TABLE t (a INT)")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"1.5,,,,", 'column n: "1.5" is not a valid tinyint'),
        (b"128,,,,", "not a valid tinyint"),
        (b",2023-02-30,,,", "not a valid date"),
        (b",,abcd,,", r"not a valid varchar\(3\)"),
        (b",,\xff,,", "column s: the value is not UTF-8"),
        (b",,,1000,", r"not a valid decimal\(4,1\)"),
        (b',,,,"[1,""x""]"', "not a valid array<int>"),
        (b"1;2", "missing data for column d"),
        (b",,,,,,,", "extra data"),
        (b',,"open', "a quote is never closed"),
        (b",,a\rb,,", "a line break of another kind"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_kept(db: Connection, line: bytes, cause: str) -> None:
    db.execute(
        "CREATE TEMPORARY TABLE t (n TINYINT, d DATE, s VARCHAR(3), x DEC(4, 1), a ARRAY<INT>)"
    )
    db.execute("ALTER TABLE t SET FILEFORMAT ORC")
    good = b'1,2024-02-29,"a\nb",1.25,[1]\n' * 10_000
    with pytest.raises(errors.DataError, match=f"COPY, line 20001: .*{cause}"):
        copy_in(db, "t", good + line + b"\n" + good.replace(b'"a\nb"', b"c"), "CSV")
    assert value(db, "SELECT count(*) FROM t") == 0


def test_copy_refuses_a_value_that_would_split_a_text_tables_row(db: Connection) -> None:
    table = "(s STRING, a ARRAY<STRING>) ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'"
    db.execute(f"CREATE TEMPORARY TABLE plain {table}".encode())
    db.execute(f"CREATE TEMPORARY TABLE escaped {table} ESCAPED BY '!'".encode())
    for data in (b'"a\nb",\n', b"a|b,\n", b',"[""a\\rb""]"\n'):
        with pytest.raises(errors.DataError, match=r"line 1: column .: .* cannot hold"):
            copy_in(db, "plain", data, "CSV")
    copy_in(db, "escaped", b"a|b,\n", "CSV")
    assert copy_out(db, "escaped", "CSV") == b"a|b,\n"


def test_a_copy_that_its_client_gives_up_leaves_nothing(db: Connection) -> None:
    db.execute("CREATE TABLE abandoned (n INT)")
    with pytest.raises(KeyError), db.cursor().copy("COPY abandoned FROM STDIN") as copy:
        copy.write(b"1\n" * 50_000)
        raise KeyError
    assert value(db, "SELECT count(*) FROM abandoned") == 0


def test_a_file_as_users_save_it_gives_the_clean_files_rows(db: Connection) -> None:
    db.execute("CREATE TEMPORARY TABLE t (n INT, flag BOOLEAN, s STRING)")
    data = b'\xef\xbb\xbf"N", Flag ,S\r\n\r\n 1 ,YES,a\r\n\r\n+2,f,"b"'
    assert copy_in(db, "t", data, "(FORMAT csv, HEADER match)") == 2
    assert copy_out(db, "(SELECT * FROM t ORDER BY n)") == b"1\tt\ta\n2\tf\tb\n"


def test_copy_fills_defaults_and_partitions(db: Connection) -> None:
    db.execute(
        "CREATE TABLE parts (n INT, m INT DEFAULT 7) PARTITIONED BY (p STRING) STORED AS ORC"
    )
    assert copy_in(db, "default.parts (p, n)", b"a\t1\nb/c\t2\n") == 2
    assert sorted(copy_out(db, "parts").splitlines()) == [b"1\t7\ta", b"2\t7\tb/c"]
    assert copy_in(db, "parts", b"") == 0


@pytest.mark.parametrize("options", ["", "CSV", "CSV ESCAPE '\\' NULL 'n'", "BINARY"])
def test_random_values_survive_a_copy_out_and_in(db: Connection, options: str) -> None:
    pick = random.Random(options)
    pieces = ["\\", ".", "N", "n", '"', ",", "\t", "\n", "\r", "é", " ", "\ufeff"]
    texts = ["first", *("".join(pick.choices(pieces, k=pick.randrange(5))) for _ in range(300))]
    select = "SELECT n, s, array(s, NULL) a, map(n, named_struct('x', n / 4, 'y', n > 9)) m"
    rows = f"{select} FROM (SELECT posexplode(%s::text[]) AS (n, s)) t"
    db.execute(f"CREATE TEMPORARY TABLE a STORED AS ORC AS {rows}".encode(), [texts])
    db.execute("CREATE TEMPORARY TABLE b LIKE a")
    copy_in(db, "b", copy_out(db, "a", options), options)
    first, second = (db.execute(f"SELECT * FROM {t} ORDER BY n".encode()).fetchall() for t in "ab")
    assert first == second
    assert [row[1] for row in second] == texts


def test_copy_refuses_what_it_cannot_do(db: Connection) -> None:
    db.execute("CREATE TEMPORARY TABLE t (n INT)")
    for statement, cause in {
        "COPY t FROM 'pets.csv'": "only from STDIN",
        "COPY t TO PROGRAM 'cat'": "only from STDIN",
        "COPY t FROM STDIN WHERE n > 1": "WHERE",
        "COPY t FROM STDIN (ENCODING 'latin1')": "UTF8",
        "COPY t FROM STDIN (QUOTE '|')": "does not apply",
        "COPY t (m) FROM STDIN": "has no column m",
        "COPY (DROP TABLE t) TO STDOUT": "returns rows",
    }.items():
        with pytest.raises(psycopg.DatabaseError, match=cause):
            db.execute(statement.encode())
    whole = copy_out(db, "(SELECT 1)", "BINARY")
    for data in (b"1\n", b"x" + whole, whole[:-3], whole + b"x", whole[:21] + b"\x7f" + whole[22:]):
        with pytest.raises(psycopg.DatabaseError, match="COPY, row"):
            copy_in(db, "t", data, "BINARY")


def test_grants_apply_to_copy_and_to_the_catalogs(db: Connection) -> None:
    db.execute("""
        CREATE USER bea PASSWORD 'secret'; CREATE USER cal PASSWORD 'secret'; CREATE DATABASE hr;
        CREATE TABLE hr.hidden (salary INT COMMENT 'hush', PRIMARY KEY (salary) DISABLE NOVALIDATE);
        CREATE TABLE hr.inbox (
          n INT, FOREIGN KEY (n) REFERENCES hr.hidden (salary) DISABLE NOVALIDATE);
        CREATE TABLE hr.shown AS SELECT 1 AS n; GRANT INSERT ON TABLE hr.inbox TO USER bea;
        GRANT SELECT ON TABLE hr.shown TO USER bea; GRANT SELECT ON TABLE hr.shown TO USER cal""")
    hidden = value(db, "SELECT 'hr.hidden'::regclass::oid")
    with connect("bea", "secret") as bea:
        assert copy_in(bea, "hr.inbox", b"1\n") == 1
        assert copy_out(bea, "hr.shown") == b"1\n"
        for table in ("hr.hidden", "hr.shown"):
            with pytest.raises(errors.InsufficientPrivilege):
                copy_in(bea, table, b"1\n")
        for source in ("hr.hidden", "hr.inbox", "(SELECT * FROM hr.hidden)"):
            with pytest.raises(errors.InsufficientPrivilege):
                copy_out(bea, source)
        tables = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace < 16384"
        everything = [copy_out(bea, name) for (name,) in bea.execute(tables).fetchall()]
        for secret in (b"hidden", b"salary", b"hush", b"\tcal\t", b"cal=", b"\ncal\t"):
            assert secret not in b"".join(everything)
        assert value(bea, f"SELECT col_description({hidden}, 1)") is None
        may = "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'hr' AND "
        assert value(bea, may + "has_table_privilege('hr.' || tablename, 'SELECT')") == ["shown"]


def test_a_catalog_query_computes_an_operand_once(db: Connection) -> None:
    nested = "CASE nullif(" * 20 + "oid::int" + ", 1) WHEN 7 THEN 7 WHEN 8 THEN 8 ELSE 2 END" * 20
    assert value(db, f"SELECT avg({nested}) FROM pg_am WHERE now() IS NOT NULL") == 2


def test_a_users_own_names_are_not_taken_for_the_catalogs(db: Connection) -> None:
    db.execute("CREATE TEMPORARY TABLE t AS SELECT 1 AS pg_class, 'pg_catalog.pg_type' AS s")
    assert value(db, "SELECT pg_class FROM t WHERE s = 'pg_catalog.pg_type'") == 1
    with pytest.raises(errors.UndefinedTable, match="cannot read other tables"):
        db.execute("SELECT * FROM t, pg_class")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT relname, count(*) FROM pg_class", "must appear in GROUP BY"),
        ("SELECT oid FROM pg_class, pg_type", "ambiguous"),
        ("SELECT nonesuch FROM pg_class", "line 1:8 column nonesuch does not exist"),
        ("SELECT 1 FROM pg_class WHERE relname = 1", "cannot be matched"),
        ("SELECT (SELECT oid FROM pg_type)", "more than one row"),
        ("SELECT 1 FROM pg_class NATURAL JOIN pg_type", "not supported"),
        ("SELECT 1 FROM pg_am, generate_series(1, 2000000000)", "GiB"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000 + " FROM pg_am", "nests too deeply"),
        ("SELECT 1" + " + 1" * 100_000 + " FROM pg_am", "too many operators"),
        ("SELECT " + "CAST(" * 45 + "1 FROM pg_am", "nests too deeply|Expected"),
        ("SELECT 1 FROM pg_am" + ", pg_am" * 500, "at most 64 tables"),
        ("SELECT 1 FROM pg_am" + " UNION SELECT 1" * 50_000, "too many"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_catalog_query_is_refused(db: Connection, query: str, cause: str) -> None:
    with pytest.raises(psycopg.DatabaseError, match=cause):
        db.execute(query.encode())
    assert value(db, "SELECT count(*) FROM pg_am WHERE oid = 2" + " OR oid = 1" * 500) == 1
