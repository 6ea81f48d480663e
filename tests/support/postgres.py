"""A real PostgreSQL server, and an empty database in it for each test."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.loopback import DEBIAN, debian_libraries, free_port


def postgres_programs():
    return next(path for root in (Path("/"), DEBIAN) for path in root.glob("usr/lib/postgresql/*/bin"))


@contextmanager
def running_postgres(login, password, port):
    programs = postgres_programs()
    # PostgreSQL refuses to run as root, and `nobody` cannot enter pytest's folders.
    user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
        how = {"cwd": folder, "user": user, "env": debian_libraries(), "stdout": subprocess.DEVNULL}
        setup = ["-U", login, "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync", "data"]
        subprocess.run([programs / "initdb", *setup], check=True, **how)
        control = [programs / "pg_ctl", "-D", "data", "--wait"]
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        subprocess.run([*control, "-l", "log", "-o", options, "start"], check=True, **how)
        try:
            yield {"host": "127.0.0.1", "port": port, "password": password}
        finally:
            subprocess.run([*control, "-m", "immediate", "stop"], check=True, **how)


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres("seamline", "secret", free_port()) as server:
        yield server


@pytest.fixture
def connection(postgres_server):
    return {**postgres_server, "conn_type": "postgres", "login": "seamline", "schema": f"db{secrets.token_hex(4)}"}


@pytest.fixture
def database(postgres_server, connection, set_connection):
    """Runs SQL in an empty database, which the connection `warehouse` names."""
    login = {**postgres_server, "user": "seamline", "autocommit": True}
    with psycopg.connect(dbname="postgres", **login) as admin:
        admin.execute(f"CREATE DATABASE {connection['schema']}")
    set_connection("warehouse", connection)
    with psycopg.connect(dbname=connection["schema"], **login) as session:
        yield lambda query: cursor.fetchall() if (cursor := session.execute(query)).description else None
