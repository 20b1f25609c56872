"""WebHDFS, through PyPI's hdfs and fsspec and by plain requests."""

import socket
from pathlib import Path
from typing import Any

import fsspec
import hdfs
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

from warehouse import HOST, HTTP_PORT, PASSWORD, PG_PORT

URL = f"http://{HOST}:{HTTP_PORT}"
LOGIN = (b"admin", PASSWORD.encode())
AWKWARD = "a b+c&d=%2F;é#?.txt"


def client() -> Any:
    session = requests.Session()
    session.auth = LOGIN
    return hdfs.Client(URL, session=session)


def call(method: str, path: str, op: str, data: bytes | None = None, **query: Any) -> Any:
    url = f"{URL}/webhdfs/v1{path}"
    return requests.request(method, url, params={"op": op, **query}, data=data, auth=LOGIN)


def failure(response: Any) -> tuple[int, str]:
    return response.status_code, response.json()["RemoteException"]["exception"]


def test_hdfs_writes_reads_and_describes() -> None:
    files = client()
    path = f"in/{AWKWARD}"
    files.write(path, b"0123456789", permission="640", replication=2, blocksize=1 << 20)
    files.write(path, (piece for piece in [b"ab", b"cd"]), append=True)
    with files.read(path, offset=8, length=4) as reader:
        assert reader.read() == b"89ab"
    assert files.list("/user/admin/in") == [AWKWARD]
    files.set_owner(path, "ann", "staff")
    files.set_times(path, modification_time=1234)
    wanted = {"length": 14, "permission": "640", "replication": 2, "blockSize": 1 << 20}
    wanted |= {"owner": "ann", "group": "staff", "modificationTime": 1234, "type": "FILE"}
    assert wanted.items() <= files.status(path).items()
    assert files.content("in")["spaceConsumed"] == 28
    assert files.checksum(path)["algorithm"] == "MD5-of-0MD5-of-512CRC32C"
    assert files.status("missing", strict=False) is None
    with pytest.raises(hdfs.HdfsError, match="already exists"):
        files.write(path, b"again")
    with pytest.raises(hdfs.HdfsError, match="not empty"):
        files.delete("in")
    assert files.delete("in", recursive=True, skip_trash=False)
    assert not files.delete("in")
    assert any(AWKWARD in names for _, _, names in files.walk(".Trash"))


def test_hdfs_copies_folders(tmp_path: Path) -> None:
    (tmp_path / "up/sub").mkdir(parents=True)
    for n in range(20):
        (tmp_path / f"up/sub/{n}").write_bytes(bytes([n]) * n * 20_000)
    files = client()
    files.upload("/copies/up", str(tmp_path / "up"), n_threads=4)
    files.upload("/copies", str(tmp_path / "up"), overwrite=True)
    files.rename("/copies/up", "/copies/down")
    files.download("/copies/down", str(tmp_path), n_threads=4)
    for n in range(20):
        assert (tmp_path / f"down/sub/{n}").read_bytes() == bytes([n]) * n * 20_000


def test_fsspec_holds_parquet() -> None:
    files = fsspec.filesystem("webhdfs", host=HOST, port=HTTP_PORT, user="admin", password="-")
    files.session.auth = LOGIN
    table = pa.table({"n": range(400_000)})
    files.makedirs("/lake/t", exist_ok=True)
    with files.open("/lake/t/0.parquet", "wb", block_size=1 << 18) as out:
        pq.write_table(table, out)
    files.copy("/lake/t/0.parquet", "/lake/t/1.parquet")
    files.mv("/lake/t/1.parquet", "/lake/t/2.parquet")
    assert files.glob("/lake/*/*.parquet") == ["/lake/t/0.parquet", "/lake/t/2.parquet"]
    assert pq.read_table("/lake/t/2.parquet", filesystem=files) == table
    assert files.cat_file("/lake/t/0.parquet", start=-4) == b"PAR1"
    assert files.home_directory() == "/user/admin"
    files.rm("/lake", recursive=True)
    with pytest.raises(FileNotFoundError):
        files.info("/lake")


def test_redirects_and_errors() -> None:
    first = requests.put(f"{URL}/webhdfs/v1/r/f?OP=create", auth=LOGIN, allow_redirects=False)
    assert first.status_code == 307
    assert failure(call("GET", "/r", "GETFILESTATUS")) == (404, "FileNotFoundException")
    assert requests.put(first.headers["Location"], b"<p>hi", auth=LOGIN).status_code == 201
    opened = requests.get(
        call("GET", "/r/f", "OPEN", noredirect=True).json()["Location"], auth=LOGIN
    )
    assert (opened.content, opened.headers["Content-Type"]) == (
        b"<p>hi",
        "application/octet-stream",
    )
    blocks = call("GET", "/r/f", "GETFILEBLOCKLOCATIONS").json()["BlockLocations"]["BlockLocation"]
    assert [(block["offset"], block["length"]) for block in blocks] == [(0, 5)]

    assert failure(call("GET", "/r/f", "OPEN", offset=6)) == (403, "IOException")
    assert failure(call("GET", "/r", "OPEN")) == (404, "FileNotFoundException")
    assert failure(call("POST", "/r/g", "APPEND")) == (404, "FileNotFoundException")
    refused = call("PUT", "/r/f", "CREATE", bytes(20 << 20), **{"Data": True})
    assert failure(refused) == (403, "FileAlreadyExistsException")
    for bad in [call("GET", "/r/f", "OPEN", offset=-1), call("GET", "/r/f", "DELETE")]:
        assert failure(bad) == (400, "IllegalArgumentException")
    assert call("PUT", "/r/f", "RENAME", destination="/none/f").json() == {"boolean": False}
    assert call("DELETE", "/", "DELETE", recursive=True).json() == {"boolean": False}
    assert requests.get(f"{URL}/webhdfs/v1/r/f?op=OPEN&user.name=admin").status_code == 401


def test_a_delegation_token_stands_for_its_user_until_it_ends() -> None:
    with psycopg.connect(host=HOST, port=PG_PORT, user="admin", password=PASSWORD) as sql:
        sql.autocommit = True
        sql.execute("CREATE USER ann PASSWORD 'first'")
        root, ann = f"{URL}/webhdfs/v1/?op=", ("ann", "first")
        issued = [requests.get(f"{root}GETDELEGATIONTOKEN&renewer=admin", auth=ann) for _ in "ab"]
        token, other = (answer.json()["Token"]["urlString"] for answer in issued)

        files = hdfs.TokenClient(URL, token)
        files.write("mine", b"1")
        assert files.status("/user/ann/mine")["owner"] == "ann"
        with pytest.raises(hdfs.HdfsError, match="Permission denied"):
            files.makedirs("/anns")
        log = """SELECT action, allowed FROM sys.audit_log
            WHERE user_name = 'ann' AND action <> 'LOGIN' ORDER BY action DESC"""
        assert sql.execute(log).fetchall() == [("WRITE FILE", True), ("CHANGE FILE", False)]
        assert requests.get(f"{root}GETDELEGATIONTOKEN&delegation={token}").status_code == 403
        assert requests.get(f"{URL}/api/v1/user?delegation={token}").status_code == 401
        assert (
            requests.put(f"{root}RENEWDELEGATIONTOKEN&token={token}", auth=ann).status_code == 403
        )
        assert call("PUT", "/", "RENEWDELEGATIONTOKEN", token=token).json()["long"] > 1e12

        def statuses(*tokens: str) -> list[int]:
            return [requests.get(f"{root}LISTSTATUS&delegation={it}").status_code for it in tokens]

        assert requests.put(f"{root}CANCELDELEGATIONTOKEN&token={token}", auth=ann).ok
        assert statuses(token, other, other[:30], "!") == [401, 200, 401, 401]
        sql.execute("ALTER USER ann PASSWORD 'second'")
        assert statuses(other) == [401]


def raw(request: str) -> socket.socket:
    """Sends a request as it is written, with no library to tidy its path."""
    login = requests.Request("GET", URL, auth=LOGIN).prepare().headers["Authorization"]
    connection = socket.create_connection((HOST, HTTP_PORT))
    head, _, rest = request.partition("\r\n")
    connection.sendall(f"{head} HTTP/1.1\r\nAuthorization: {login}\r\n{rest}".encode())
    return connection


@pytest.mark.parametrize(
    "path", ["/../data/metastore.db", "/%2e%2E/x", "/..%2f..%2fetc", "/a%2Fb", "/a%00", "/%ff"]
)
def test_paths_stay_in_the_namespace(path: str) -> None:
    with raw(f"PUT /webhdfs/v1{path}?op=MKDIRS\r\n\r\n") as connection:
        assert connection.recv(12) == b"HTTP/1.1 400"
    for destination in ["/../x", "file:///tmp/x"]:
        assert call("PUT", "/tmp", "RENAME", destination=destination).status_code == 400


@pytest.mark.parametrize("framing", ["Content-Length: 99", "Transfer-Encoding: chunked"])
def test_a_broken_upload_changes_nothing(framing: str) -> None:
    call("PUT", "/broken/old", "CREATE", b"old", overwrite=True)
    new, over = "PUT /webhdfs/v1/broken/new?op=CREATE", "PUT /webhdfs/v1/broken/old?op=CREATE"
    for start in [new, over, "POST /webhdfs/v1/broken/old?op=APPEND"]:
        with raw(f"{start}&overwrite=true&data=true\r\n{framing}\r\n\r\n3\r\nnew\r\n") as upload:
            upload.shutdown(socket.SHUT_WR)
            assert not upload.recv(12).startswith(b"HTTP/1.1 2")
    assert client().list("/broken") == ["old"]
    assert call("GET", "/broken/old", "OPEN").content == b"old"
