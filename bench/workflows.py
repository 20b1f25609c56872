"""Times the scheduler: the gap between actions, and the cost of coordinators that wait."""

from __future__ import annotations

import argparse
import base64
import http.client
import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import Server, pg_client, print_header, print_row, scratch, serve

ACTIONS = {
    "Empty `fs` action": "<fs/>",
    "`SELECT 1`": "<hive><query>SELECT 1</query></hive>",
    "INSERT of one row": "<hive><query>INSERT INTO log VALUES (1)</query></hive>",
    "Shell action, `true`": "<shell><exec>true</exec></shell>",
}
# Its first action waits for a done-flag that never comes.
COORDINATOR = """
<coordinator-app name="waiting" frequency="${coord:days(1)}" start="2020-01-01T00:00Z"
    end="2999-01-01T00:00Z" timezone="UTC">
  <controls><timeout>-1</timeout><throttle>1</throttle></controls>
  <datasets>
    <dataset name="d" frequency="${coord:days(1)}" initial-instance="2020-01-01T00:00Z"
        timezone="UTC"><uri-template>/data/${n}/${YEAR}/${MONTH}/${DAY}</uri-template></dataset>
  </datasets>
  <input-events>
    <data-in name="in" dataset="d"><instance>${coord:current(0)}</instance></data-in>
  </input-events>
  <action><workflow><app-path>/app</app-path></workflow></action>
</coordinator-app>
"""


class Oozie:
    def __init__(self, server: Server, data: Path) -> None:
        self.data = data
        address = json.loads((data / "server.json").read_text())["http"]
        self.connection = http.client.HTTPConnection(address)
        login = base64.b64encode(f"admin:{server.password}".encode()).decode()
        self.headers = {"Authorization": f"Basic {login}"}

    def put(self, name: str, text: str) -> None:
        command = [os.environ["SKEP"], "dfs", f"--data={self.data}"]
        subprocess.run([*command, "-mkdir", "-p", "/app"], check=True)
        subprocess.run(
            [*command, "-put", "-f", "-", f"/app/{name}"], input=text.encode(), check=True
        )

    def request(self, method: str, path: str, body: str = "") -> dict[str, Any]:
        self.connection.request(method, f"/oozie/v2/{path}", body.encode(), self.headers)
        answer: dict[str, Any] = json.load(self.connection.getresponse())
        if "httpStatusCode" in answer:
            raise SystemExit(answer["errorMessage"])
        return answer

    def start(self, kind: str, number: int = 0) -> str:
        given = {f"oozie.{kind}.application.path": "/app", "n": number}
        body = "".join(
            f"<property><name>{k}</name><value>{v}</value></property>" for k, v in given.items()
        )
        return str(
            self.request("POST", "jobs?action=start", f"<configuration>{body}</configuration>")[
                "id"
            ]
        )


def chain(body: str, count: int) -> str:
    nodes = (
        f'<action name="a{n}">{body}<ok to="a{n + 1}"/><error to="fail"/></action>'
        for n in range(count)
    )
    ending = f'<kill name="fail"/><end name="a{count}"/>'
    return f'<workflow-app name="chain"><start to="a0"/>{"".join(nodes)}{ending}</workflow-app>'


def ms_per_action(oozie: Oozie, body: str, count: int) -> float:
    """By the client's clock, from before submission until it sees the end."""
    oozie.put("workflow.xml", chain(body, count))
    started = time.perf_counter()
    job = oozie.start("wf")
    while (status := oozie.request("GET", f"job/{job}?show=status")["status"]) == "RUNNING":
        time.sleep(0.01)
    if status != "SUCCEEDED":
        raise SystemExit(f"{body} ended as {status}")
    return 1000 * (time.perf_counter() - started) / count


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=200)
    parser.add_argument("--coordinators", type=int, default=5000)
    parser.add_argument(
        "--seconds", type=int, default=60, help="a multiple of the polling period, 60"
    )
    options = parser.parse_args()
    with scratch() as folder, serve(folder / "data") as server, pg_client(server.pg_address) as sql:
        oozie = Oozie(server, folder / "data")
        sql("CREATE TABLE log (n INT)")
        print_header(f"Chain of {options.actions}", "ms from one action's start to the next's")
        for name, body in ACTIONS.items():
            times = [ms_per_action(oozie, body, options.actions) for _ in range(3)]
            print_row(name, f"{statistics.median(times):.1f}")

        oozie.put("coordinator.xml", COORDINATOR)
        for number in range(options.coordinators):
            oozie.start("coord", number)
        waiting = "SELECT count(*) FROM sys.job_runs WHERE status = 'WAITING'"
        while sql(waiting)[0][0] < options.coordinators:
            time.sleep(1)
        print()
        print_header(f"{options.coordinators} coordinators waiting for data", "% of a core")
        # After a commit, each must look for its data again.
        for name, commits in (("With a commit since they last looked", True), ("With none", False)):
            if commits:
                sql("INSERT INTO log VALUES (1)")
            before = cpu_seconds(server)
            time.sleep(options.seconds)
            print_row(name, f"{100 * (cpu_seconds(server) - before) / options.seconds:.2f}")


if __name__ == "__main__":
    main()
