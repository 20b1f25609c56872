"""Runs TPC-H under a memory limit, from one client and then several, and gives the peak memory."""

from __future__ import annotations

import argparse
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Rows, Server, copy_parquet, pg_client, print_header, print_row, scratch, serve
from tpch import generate, queries


def run_all(server: Server, first: int) -> list[Rows]:
    """Starts at query number `first`, and goes round."""
    texts = queries("tpch")
    with pg_client(server.pg_address) as run:
        run("SET skep.quoting=hive")
        answers = [run(sql) for sql in texts[first:] + texts[:first]]
    return answers[len(texts) - first :] + answers[: len(texts) - first]


def peak_megabytes(server: Server) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", default="10")
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--clients", type=int, default=4)
    args = parser.parse_args()

    answers: list[list[Rows]] = []
    with scratch() as folder, serve(folder / "skep", f"--memory={args.memory}") as server:
        with pg_client(server.pg_address) as run:
            for table in generate(folder / "files", args.scale):
                copy_parquet(run, table, table.name)
        print_header("Clients", "Seconds", "Peak resident MB")
        for clients in 1, args.clients:
            start = time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                answers += pool.map(lambda client: run_all(server, 5 * client % 22), range(clients))
            print_row(str(clients), time.perf_counter() - start, peak_megabytes(server))
    if any(other != answers[0] for other in answers):
        print("The clients' answers differ")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
