"""Times WebHDFS on Skep and on a real HDFS, beside the bare disk, and a start with many files."""

from __future__ import annotations

import argparse
import base64
import contextlib
import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from harness import pg_client, print_header, print_row, scratch, serve

PIECE = 1 << 20
SMALL_FILE = b"x" * 1000


class WebHdfs:
    """A plain client, which follows redirects and keeps its connections where it may."""

    def __init__(self, http_port: int, password: str = "") -> None:
        self.root = f"http://127.0.0.1:{http_port}/webhdfs/v1"
        login = base64.b64encode(f"admin:{password}".encode()).decode()
        self.headers = {"Authorization": f"Basic {login}"}
        self.connections: dict[str, http.client.HTTPConnection] = {}

    def send(self, method: str, url: str, body: bytes | BinaryIO) -> http.client.HTTPResponse:
        _, host, path, query, _ = urlsplit(url)
        connection = self.connections.setdefault(host, http.client.HTTPConnection(host))
        size = len(body) if isinstance(body, bytes) else os.fstat(body.fileno()).st_size
        headers = self.headers | {"Content-Length": str(size)}
        if isinstance(body, bytes):
            connection.request(method, f"{path}?{query}", body, headers)
        else:
            connection.request(method, f"{path}?{query}", None, headers)
            connection.sock.sendfile(body)
        response = connection.getresponse()
        if response.status >= 400:
            raise OSError(response.read().decode())
        return response

    def call(
        self, method: str, path: str, op: str, body: bytes | BinaryIO = b""
    ) -> http.client.HTTPResponse:
        response = self.send(method, f"{self.root}{path}?op={op}&user.name=admin", b"")
        if response.status != 307:
            return response
        response.read()
        return self.send(method, response.headers["Location"], body)

    def put(self, path: str, body: bytes | BinaryIO) -> None:
        self.call("PUT", path, "CREATE&overwrite=true", body).read()

    def open(self, path: str) -> BinaryIO:
        return self.call("GET", path, "OPEN")

    def count(self, path: str) -> int:
        return len(json.load(self.call("GET", path, "LISTSTATUS"))["FileStatuses"]["FileStatus"])


class Disk:
    """Files that are synced, as Skep's are."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, path: str, body: bytes | BinaryIO) -> None:
        target = self.folder / path[1:]
        target.parent.mkdir(exist_ok=True)
        with target.open("wb", buffering=0) as out:
            for piece in (
                [body] if isinstance(body, bytes) else iter(partial(body.read, PIECE), b"")
            ):
                out.write(piece)
            os.fsync(out.fileno())

    def open(self, path: str) -> BinaryIO:
        return (self.folder / path[1:]).open("rb", buffering=0)

    def count(self, path: str) -> int:
        return len([entry.stat() for entry in os.scandir(self.folder / path[1:])])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def large(system: WebHdfs | Disk, source: Path) -> list[float]:
    def put() -> None:
        with source.open("rb") as body:
            system.put("/large", body)

    def get() -> None:
        buffer = bytearray(PIECE)
        with system.open("/large") as body:
            size = sum(iter(partial(body.readinto, buffer), 0))  # type: ignore[attr-defined]
        assert size == source.stat().st_size

    os.sync()
    return [min(seconds(work) for _ in range(2)) for work in (put, get)]


def small(system: WebHdfs | Disk, count: int) -> list[float]:
    def create() -> None:
        for n in range(count):
            system.put(f"/small/{n}", SMALL_FILE)

    def list_all() -> None:
        assert system.count("/small") == count

    os.sync()
    return [seconds(create), min(seconds(list_all) for _ in range(5))]


@contextlib.contextmanager
def real_hdfs(reference: str) -> Iterator[WebHdfs]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        http_port = listener.getsockname()[1]
    command, quiet = [reference, "webhdfs", str(http_port)], subprocess.DEVNULL
    environment = os.environ | {"HADOOP_USER_NAME": "admin"}
    with subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet) as daemons:
        try:
            while daemons.poll() is None:
                with contextlib.suppress(OSError, http.client.HTTPException):
                    WebHdfs(http_port).put("/ready", b"yes")
                    break
                time.sleep(0.5)
            yield WebHdfs(http_port)
        finally:
            daemons.terminate()


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def compare(work: Callable[[WebHdfs | Disk], list[float]], reference: str | None) -> None:
    def row(name: str, times: list[float], memory: str | float = "") -> None:
        print_row(name, *(1000 * taken for taken in times), memory)

    with scratch() as folder, serve(folder / "data") as server:
        times = work(WebHdfs(server.http_port, server.password))
        row("Skep", times, peak_megabytes(server.pid))
    with scratch() as folder:
        row("Disk", work(Disk(folder)))
    if reference:
        with real_hdfs(reference) as system:
            row("HDFS", work(system))


def start_up(data: Path, count: int) -> None:
    """Fills a warehouse, unless it has that many files already, and times its starts."""

    def files(system: WebHdfs) -> int:
        summary = json.load(system.call("GET", "/", "GETCONTENTSUMMARY"))
        return int(summary["ContentSummary"]["fileCount"])

    with serve(data) as server, pg_client(server.pg_address) as run:
        while (found := files(WebHdfs(server.http_port, server.password))) < count:
            buckets = "CLUSTERED BY (n) INTO 1000 BUCKETS"
            numbers = "(SELECT posexplode(split(space(99999), ' ')) AS (n, blank)) numbers"
            run(f"CREATE TABLE t{found} (n INT) PARTITIONED BY (p INT) {buckets}")
            run(f"INSERT INTO t{found} SELECT n, n % 10 FROM {numbers}")
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with serve(data) as server:
            WebHdfs(server.http_port, server.password).count("/user/hive/warehouse")
            times.append(1000 * (time.perf_counter() - start))
    print_header("Files", "Start to first listing, slowest of 5 (ms)")
    print_row(found, max(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["large", "small", "start"])
    parser.add_argument("--reference", help="the tool that starts a real HDFS")
    parser.add_argument("--size", type=int, help="MiB of the large file, or a number of files")
    parser.add_argument("--data", type=Path, help="keep the warehouse of many files here")
    options = parser.parse_args()
    with scratch() as folder:
        if options.part == "start":
            start_up(options.data or folder / "data", options.size or 1_000_000)
        elif options.part == "small":
            print_header("", "Create (ms)", "List (ms)", "Peak memory (MB)")
            compare(partial(small, count=options.size or 10_000), options.reference)
        else:
            with (source := folder / "source").open("wb") as out:
                out.writelines([os.urandom(PIECE)] * (options.size or 2048))
            print_header("", "Put (ms)", "Get (ms)", "Peak memory (MB)")
            compare(partial(large, source=source), options.reference)


if __name__ == "__main__":
    main()
