"""Real servers for the tests, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PASSWORD = "Hunter2Secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(find, what, seconds=300):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if found := find():
            return found
        time.sleep(0.3)
    raise AssertionError(f"Gave up waiting for {what}")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Service:
    """A command in a process group of its own, which is ended with it."""

    def __init__(self, command, log, env=None, **options):
        self.log = Path(log)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {key: value for key, value in {**os.environ, "PATH": path, **(env or {})}.items() if value is not None}
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)), env=env, stdout=output, stderr=output, start_new_session=True, **options
            )

    def until(self, find, what):
        def alive_and_found():
            assert self.process.poll() is None, self.log.read_text()
            return find()

        return eventually(alive_and_found, f"{what}; see {self.log}")

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def postgres(port, first_statements):
    """A new PostgreSQL server with the user whybox."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("install PostgreSQL's server programs (Debian: apt-get install postgresql)")
    programs = Path(found).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        Path(folder, "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [
            programs / "initdb",
            "data",
            "-U",
            "whybox",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        command = [programs / "postgres", "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", folder, "-F"]
        with Service(command, Path(folder, "log"), **options) as server:
            client = [
                programs / "psql",
                "-h",
                "127.0.0.1",
                "-p",
                str(port),
                "-U",
                "whybox",
                "postgres",
                "-v",
                "ON_ERROR_STOP=1",
                "-f",
                first_statements,
            ]
            server.until(
                lambda: subprocess.run(client, env={"PGPASSWORD": PASSWORD}, capture_output=True).returncode == 0,
                "PostgreSQL",
            )
            try:
                yield programs
            finally:
                server.process.send_signal(signal.SIGQUIT)  # its children are in process groups of their own
                server.process.wait()


@contextmanager
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
