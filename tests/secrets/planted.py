"""A project full of known secrets and customer values, with a day that works and two that fail in many ways."""

import base64
import gzip
import json
import zipfile
from io import BytesIO
from urllib.parse import quote

from tests.support.keys import PASSPHRASE
from tests.support.servers import SFTP_PASSWORD

GOOD, BAD_FILES, BAD_LATER = "2025-01-01", "2025-01-02", "2025-01-03"
NAME, EMAIL, PHONE = "Zebedee", "quillfeather@example.com", "2065550187"
SECRETS = {
    kind: f"planted-{kind}-5f0c"
    for kind in ("bearer", "key", "client", "granted", "signature", "aws", "session", "database", "hook", "wrong")
}

PROJECT = """
name: acme
alerts: {{to: [{{webhook: pager}}, {{slack: chat}}]}}
couriers:
  tills: {{url: "sftp://sftp@{root}/drops", pgp: {{connection: pgp}}}}
  office: {{url: drops, pgp: {{key_file: keys/private.asc, passphrase_env: PGP_PASSPHRASE}}}}
  site: {{url: "{api}/reviews/{{{{day}}}}", retries: 0, auth: {{type: api_key, connection: key, parameter: k}}}}
feeds:
  people:
    courier: tills
    files: "{{{{day}}}}.csv.gz.pgp"
    key: id
    max_bad_rows: 40%
    columns: {{id: integer, name: {{type: string, tag: full-name}}, email: {{type: string, tag: email}}, code: string}}
  visits: {{courier: office, files: "{{{{day}}}}.json.pgp", key: id, columns: {{id: integer, at: date}}}}
  reviews: {{courier: site, key: id, columns: {{id: string}}}}
destinations:
  partner:
    http: {{url: "{api}/in", auth: {{type: oauth2, connection: client, token_url: "{api}/token"}}}}
  bucket: {{url: "{bucket}", pgp: {{key_file: keys/public.asc}}}}
exports:
  posted: {{table: people, destination: partner}}
  filed: {{table: people, destination: bucket, path: "{{{{day}}}}/{{{{column.name}}}}/people.csv"}}
  coded: {{table: codes, destination: bucket, path: codes.csv}}
"""
QUERY = "SELECT person_id, CAST(code AS int) AS code FROM people"
_PERSON = f"{NAME} Quillfeather,{EMAIL}"


def drops(key):
    header = "id,name,email,code\n"
    people = {
        GOOD: f"{header}1,{_PERSON},7\n2,{_PERSON},8\n{PHONE}x,{_PERSON},9\n",
        BAD_FILES: f"1,{_PERSON},{PHONE}\n2,{_PERSON},{PHONE}\n",
        BAD_LATER: f"{header}1,{_PERSON},{NAME}\n",
    }
    for day, text in people.items():
        yield f"drops/{day}.csv.gz.pgp", key.encrypt(gzip.compress(text.encode()))
        visit = {"id": 1, "at": EMAIL if day == BAD_FILES else day}
        yield f"drops/{day}.json.pgp", key.encrypt(json.dumps([visit]).encode())


def spoiled_files():
    """Each is refused, and the library that reads it would quote the place."""
    archive = BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.csv", f"id,at\n1,{NAME},{EMAIL}\n")
    return {
        "headless.csv": f"{NAME},{EMAIL}\n1,2\n".encode(),
        "twice.csv": f"{NAME},{NAME},{EMAIL}\n1,2,3\n".encode(),
        "quote.csv": f'id,at\n1,"{NAME}\n2,{EMAIL}\n'.encode(),
        "encoding.csv": f"id,at\n1,{NAME}".encode() + b"\x81\xff\n",
        "cut.json": f'[{{"id": 1, "at": {NAME}'.encode(),
        "keyed.json": json.dumps({EMAIL: {"id": NAME}}).encode(),
        "lines.ndjson": f'{{"id": "{NAME}"}}\n{EMAIL}\n'.encode(),
        "tags.xml": f"<rows><row><id>&{NAME};</id></row></rows>".encode(),
        "text.parquet": f"PAR1{NAME} {EMAIL}".encode(),
        "text.avro": f"Obj\x01{NAME} {EMAIL}".encode(),
        "text.csv.gz": b"\x1f\x8b" + f"{NAME} {EMAIL}".encode(),
        "ragged.zip": archive.getvalue(),
    }


def answer(request):
    """An API that hands out a signed link, and whose refusals quote all that it was sent."""
    if request.path == "/token":
        return 200, {}, json.dumps({"access_token": SECRETS["granted"], "expires_in": 3600}).encode()
    if request.path.startswith("/reviews/"):
        return 302, {"Location": f"/signed/{request.path[9:19]}.csv?sig={SECRETS['signature']}"}, b""
    if BAD_FILES in request.path or f'"code":"{NAME}"'.encode() in request.body.replace(b" ", b""):
        return 400, {}, repr(request).encode()
    return 200, {}, f"id\n{EMAIL}\n".encode()


def connections(api, pgp_key):
    return {
        "pgp": {"conn_type": "generic", "password": PASSPHRASE, "extra": {"key": pgp_key.private}},
        "key": {"conn_type": "http", "password": SECRETS["key"]},
        "client": {"conn_type": "http", "login": "acme", "password": SECRETS["client"]},
        "pager": {"conn_type": "http", "host": f"{api}/alerts/{SECRETS['hook']}"},
        "chat": {"conn_type": "slackwebhook", "password": f"{api}/alerts/chat/{SECRETS['hook']}"},
    }


def leaks(text, *keys):
    """The planted things that are in `text`, each with its surroundings. `keys` are private keys, armoured."""
    lines = [line for key in keys for line in key.splitlines()[2:6] if len(line) > 40]
    basic = base64.b64encode(f"acme:{SECRETS['client']}".encode()).decode()
    planted = [*SECRETS.values(), PASSPHRASE[:13], SFTP_PASSWORD, basic, *lines, NAME, "Quillfeather", PHONE]
    text = text.lower()
    places = (text.find(form.lower()) for each in planted for form in {each, quote(each)})
    return [text[max(place - 150, 0) : place + 100] for place in places if place >= 0]
