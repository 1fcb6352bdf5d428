"""Throwaway Redis and PostgreSQL servers on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from benchmarks.rig.processes import free_port, kill_with_children, listens, wait_for


class Server:
    """It can be killed, and started again on the same port with the same files."""

    user = None

    def __enter__(self):
        self.port, self.folder = free_port(), tempfile.mkdtemp()
        self._prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command(), user=self.user, cwd=self.folder, **quiet)
        wait_for(self._answers, 60)

    def kill(self):
        if self._process.poll() is None:
            kill_with_children(self._process)


class Redis(Server):
    def _prepare(self):
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def _command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def _answers(self):
        return listens(self.port)


class Postgres(Server):
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def new_database(self, options=""):
        name = f"node_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def _prepare(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
            pytest.skip("the PostgreSQL server is not installed")
        self._program = Path(initdb).with_name("postgres")
        if self.user:
            shutil.chown(self.folder, self.user)
        options = ["--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.check_output([initdb, "data", *options], user=self.user, cwd=self.folder)

    def _command(self):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-k", self.folder]
        return [self._program, "-D", "data", "-F", *where]

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True
        return False
