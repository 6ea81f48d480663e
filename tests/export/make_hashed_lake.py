"""Writes a project whose hashed exports of changes version 0.1.0 has sent once. The archive is never written again.

python -m tests.export.make_hashed_lake PATH/TO/0.1.0/bin/seamline
"""

import hashlib
import subprocess
import sys

from tests.lake.make_fixture import archiving

ARCHIVE = "hashed-by-0.1.0.tar.gz"
FILES = {
    "seamline.yaml": """\
name: acme
retention: 15000d
couriers: {drops: {url: drops}}
feeds:
  shop:
    courier: drops
    files: "shop_{{day}}.csv"
    required: false
    key: id
    columns: {id: string, mail: {tag: email}, tel: {tag: phone}, land: {tag: country}}
destinations: {crm: {url: out}}
exports:
  by_key:
    table: shop
    destination: crm
    path: "{{day}}/by_key.csv"
    columns: [id, mail, tel]
    hash: {mail: email, tel: phone}
    send: changes
  segment: {table: seg, destination: crm, path: "{{day}}/segment.csv", columns: tel, hash: {tel: phone}, send: changes}
""",
    "sql/segments/seg.sql": "SELECT tel, land FROM shop\n",
    "drops/shop_2025-01-01.csv": f"""\
id,mail,tel,land
plain,Ann@mail.example,(206) 555-0101,US
foreign,raj@mail.example,9820457316,IN
impossible,cy@mail.example,030 234 5678,US
junk,n/a,415-555-0104,US
hashed,{hashlib.sha256(b"eve@mail.example").hexdigest()},617-555-0105,US
""",
}

if __name__ == "__main__":
    with archiving(f"../export/{ARCHIVE}") as folder:
        for path, text in FILES.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        subprocess.run([sys.argv[1], "run", "--day", "2025-01-01"], cwd=folder, check=True)
