"""What docker-compose.yaml starts with when it is given no project: the starter, a stream and, in its demo, servers."""

import json
import secrets
import shutil
import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from ruamel.yaml import YAML

from seamline.config.loader import PROJECT_FILE
from seamline_cli.commands.project import init


def make_project(folder: Path, demo: Path | None) -> None:
    init(folder)
    yaml = YAML()
    project = yaml.load(folder / PROJECT_FILE)
    project["couriers"]["tills"] = {"stream": "data"}
    columns = {"receipt_id": "string", "total": "decimal(12,2)"}
    project["feeds"]["sales"] = {"courier": "tills", "load": "append", "key": ["receipt_id"], "columns": columns}
    if demo:
        shutil.move(folder / "drops", demo / "files/drops")
        project["couriers"]["office"]["url"] = "sftp://demo_sftp@/drops"
        project["destinations"]["crm"]["url"] = "s3://demo_s3@audiences"
    yaml.dump(project, folder / PROJECT_FILE)


def prepare_servers(demo: Path, connections_file: Path, sftp: str, s3: str) -> None:
    """Make the servers' folders and secrets, unless an earlier start has, and Airflow's connections to them."""
    for served in ("files", "buckets/audiences"):
        (demo / served).mkdir(parents=True, exist_ok=True)
    password = _read_or_write(demo / "password", secrets.token_hex(20).encode()).decode()
    fresh = Ed25519PrivateKey.generate().private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()
    )
    key = formats.load_ssh_private_key(_read_or_write(demo / "host-key", fresh), None).public_key()
    host_key = key.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH).decode()
    host, port = sftp.split(":")
    login = {"login": "demo", "password": password}
    connections = {
        "demo_sftp": {"conn_type": "sftp", "host": host, "port": int(port), **login, "extra": {"host_key": host_key}},
        "demo_s3": {"conn_type": "aws", **login, "extra": {"endpoint_url": f"http://{s3}", "region_name": "us-east-1"}},
    }
    connections_file.touch(0o600)
    connections_file.write_text(json.dumps(connections))


def _read_or_write(file: Path, fresh: bytes) -> bytes:
    file.touch(0o600)
    if not file.stat().st_size:
        file.write_bytes(fresh)
    return file.read_bytes()


def main(project: str, demo: str = "", connections_file: str = "", sftp: str = "", s3: str = "") -> None:
    if demo:
        prepare_servers(Path(demo), Path(connections_file), sftp, s3)
    if not Path(project, PROJECT_FILE).exists():
        make_project(Path(project), Path(demo) if demo else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
