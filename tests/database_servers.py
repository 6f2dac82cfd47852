"""Real PostgreSQL and MariaDB servers on free loopback ports."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "s3cret-Pa55"
_STARTUP_TIMEOUT = 120
_database_numbers = count(1)


@dataclass(frozen=True)
class DatabaseServer:
    """Its user `art` has every privilege, so that only ART prevents writes."""

    scheme: str
    port: int

    def get_url(self, database, password=PASSWORD):
        return f"{self.scheme}://art:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database=None):
        options = {"host": "127.0.0.1", "port": self.port, "user": "art", "password": PASSWORD, "autocommit": True}
        if self.scheme == "postgresql":
            import psycopg

            return psycopg.connect(dbname=database or "postgres", **options)
        import pymysql

        return pymysql.connect(database=database, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS, **options)

    def execute(self, script, database=None):
        """Run `script`, and return the rows of its first statement."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(script)
            rows = list(cursor.fetchall()) if cursor.description else []
            while cursor.nextset():
                pass
            return rows

    def create_database(self, script):
        """Create a database, run `script` in it, and return its name."""
        name = f"test{next(_database_numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        self.execute(script, name)
        return name


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _find_program(name):
    directories = [*sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True), "/usr/sbin", os.environ["PATH"]]
    return shutil.which(name, path=os.pathsep.join(map(str, directories))) or pytest.skip(f"{name} is not installed.")


@contextmanager
def _create_server_directory():
    """Yield a directory and the `subprocess` options of its owner. Neither server runs as root."""
    with tempfile.TemporaryDirectory(prefix="art-database-") as directory:
        options = {"cwd": directory, "stdout": subprocess.DEVNULL}
        if os.getuid() == 0:
            account = pwd.getpwnam("nobody")
            os.chown(directory, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        yield Path(directory), options


@contextmanager
def _run_server(server, command, directory, options, stop_signal):
    log_path = directory / "server.log"
    with log_path.open("w") as log, subprocess.Popen(command, stderr=log, **options) as process:
        try:
            deadline = time.monotonic() + _STARTUP_TIMEOUT
            while not _is_ready(server):
                assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.send_signal(stop_signal)


def _is_ready(server):
    try:
        server.execute("SELECT 1")
    except Exception:
        return False
    return True


@contextmanager
def start_postgresql():
    server = DatabaseServer("postgresql", find_free_port())
    with _create_server_directory() as (directory, options):
        (directory / "password").write_text(PASSWORD)
        initialization = "-D data -U art --pwfile password -A scram-sha-256 -E UTF8 --locale C.UTF-8 --no-sync"
        subprocess.run([_find_program("initdb"), *initialization.split()], check=True, **options)
        arguments = f"-D data -h 127.0.0.1 -p {server.port} -k {directory} -F -c shared_buffers=32MB"
        command = [_find_program("postgres"), *arguments.split()]
        with _run_server(server, command, directory, options, signal.SIGQUIT):
            yield server


@contextmanager
def start_mariadb():
    server = DatabaseServer("mysql", find_free_port())
    with _create_server_directory() as (directory, options):
        (directory / "init.sql").write_text(f"GRANT ALL ON *.* TO art@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
        common = f"--no-defaults --datadir={directory}/data --innodb-log-file-size=8M --skip-name-resolve".split()
        subprocess.run([_find_program("mariadb-install-db"), *common, "--skip-test-db"], check=True, **options)
        arguments = (
            f"--bind-address=127.0.0.1 --port={server.port} --socket={directory}/socket --character-set-server=utf8mb4 "
            f"--init-file={directory}/init.sql --innodb-flush-log-at-trx-commit=0 --debug-no-sync"
        )
        command = [_find_program("mariadbd"), *common, *arguments.split()]
        with _run_server(server, command, directory, options, signal.SIGKILL):
            yield server
