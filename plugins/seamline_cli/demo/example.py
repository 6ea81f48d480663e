"""Makes the example project and its drops in a folder."""

from datetime import date, timedelta
from pathlib import Path
from typing import BinaryIO

from seamline.config.loader import PROJECT_FILE, load_project
from seamline.config.pgp import Encryption
from seamline.errors import ConfigError
from seamline.pgp import generate_key, open_recipient
from seamline_airflow.connections import AirflowConnections
from seamline_cli.scaffold import write_project
from seamline_example import PROJECT_FOLDER
from seamline_example.sample.drops import Retailer, write_night, write_online

TRUTH_FILE = "truth.parquet"
_DAYS_FILE = ".demo-days"
_SEED = 7


def make_project(folder: Path) -> list[date]:
    """Write the example, and return its two days. A demo that is already there keeps its days, files and edits."""
    is_demo = (folder / _DAYS_FILE).exists()
    if not is_demo and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} is not an empty folder", "Name a new one: `seamline demo DIR`.")
    today = load_project(PROJECT_FOLDER).today()
    sources = [PROJECT_FOLDER / PROJECT_FILE, *(PROJECT_FOLDER / "sql").rglob("*.sql")]
    files = {str(path.relative_to(PROJECT_FOLDER)): path.read_text(encoding="utf-8") for path in sources}
    write_project(folder, {_DAYS_FILE: f"{today - timedelta(days=2)} {today - timedelta(days=1)}\n", **files})
    return [date.fromisoformat(day) for day in (folder / _DAYS_FILE).read_text().split()]


def make_drops(folder: Path, days: list[date], records: int) -> None:
    if (folder / TRUTH_FILE).exists():
        return
    key = generate_key("Seamline demo", None, bits=2048)
    (folder / "keys").mkdir(mode=0o700, exist_ok=True)
    (folder / "keys/stores.asc").touch(0o600)
    (folder / "keys/stores.asc").write_text(key.private)
    (folder / "keys/stores.public.asc").write_text(key.public)
    retailer = Retailer(_SEED)
    with open_recipient(Encryption(key_file=folder / "keys/stores.public.asc"), AirflowConnections()) as recipient:

        def encrypt(content: bytes, target: BinaryIO) -> None:
            with recipient.encrypt(target) as writer:
                writer.write(content)

        first_night = retailer.first_night(days[0], records)
        write_night(folder / "drops", days[0], first_night, encrypt)
        write_online(folder / "drops", days, first_night, _SEED)
        write_night(folder / "drops", days[1], retailer.next_night(days[1]), encrypt)
    retailer.truth().write_parquet(folder / TRUTH_FILE)
