"""A throwaway PostgreSQL server with default settings."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import scratch


def programs() -> Path:
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        raise SystemExit("This benchmark needs PostgreSQL: apt-get install postgresql")
    return Path(found).resolve().parent


@contextlib.contextmanager
def serve() -> Iterator[str]:
    """Gives its connection string."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    password = secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with scratch() as folder:

        def run(program: str, *args: str) -> None:
            command = [str(programs() / program), "--pgdata=data", *args]
            subprocess.run(command, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)

        if user:
            shutil.chown(folder, user)
        (folder / "password").write_text(password)
        run("initdb", "--username=bench", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8")
        run("pg_ctl", "start", f"--options=-h 127.0.0.1 -p {port} -k ''")
        try:
            yield f"host=127.0.0.1 port={port} user=bench password={password} dbname=postgres"
        finally:
            run("pg_ctl", "stop", "--mode=fast")
