"""Real PostgreSQL and Redis servers on free loopback ports, which a test may kill and start again."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import redis


class MissingProgramError(Exception):
    pass


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, seconds=90, what="the condition"):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def signal_tree(pid, number):
    processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    return processes


class Postgres:
    def __init__(self):
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if found is None:
            raise MissingProgramError("PostgreSQL is not installed (apt install postgresql)")
        self.bin = Path(found).resolve().parent
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="torchrepro-pg-"))
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        initdb = [self.bin / "initdb", "-D", "data", "-U", "torchrepro", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--locale=C"], check=True, capture_output=True, cwd=self.folder, **self._as)
        self.start()

    def url(self, database="postgres"):
        return f"postgresql://torchrepro@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        # Without fsync, what was committed still survives the death of every process, which is all that tests do.
        command = [self.bin / "postgres", "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-F"]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=self.folder, **self._as)
        eventually(self._answers, what="PostgreSQL")

    def kill(self):
        victims = signal_tree(self.process.pid, signal.SIGKILL)
        self.process.wait()
        eventually(lambda: not any(map(is_alive, victims)))

    def close(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    def __init__(self):
        if not shutil.which("redis-server"):
            raise MissingProgramError("Redis is not installed (apt install redis-server)")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self._answers, what="Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()

    close = kill

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
