"""A tiny project that has every step, in three layouts, and three days of its data."""

import gzip
import json
import random

from tests.support.feeds import today

DAYS = tuple(today(offset) for offset in (-3, -2, 0))
"""Maintenance goes by the clock: it folds the first two, and a snapshot must come after its horizon."""
BUCKET = "seamline"
UNLOADED = "never-loaded-7c1e"
"""In a column of the encrypted files that no feed declares, so only a decrypted copy could hold it."""

_PROJECT = """
name: acme
lake: {lake}
old_versions: 0s
retention: 1d
couriers:
  tills:
    url: {tills}
    pgp: {{key_file: {site}/private.asc, passphrase_env: PGP_PASSPHRASE}}
  club: {club}
feeds:
  customers:
    courier: tills
    files: "{{{{day}}}}/customers_*.csv.gz.pgp"
    key: id
    delete: {{op: D}}
    max_bad_rows: 20%
    columns:
      id: integer
      op: string
      name: {{type: string, tag: full-name}}
      email: {{type: string, tag: email}}
  members:
    courier: club
    {members}
    load: truncate
    key: member
    columns: {{member: string, mail: string, points: integer}}
tables:
  guests: {{key: member, tags: {{email: email}}}}
destinations:
  crm: {{url: {crm}, pgp: {{key_file: {site}/public.asc}}}}
  ads: {{url: {ads}}}
  hook: {{http: {{url: "{api}/hook", rows: 10}}}}
exports:
  everyone:
    table: customer_360
    destination: crm
    path: "everyone_{{{{file_number}}}}.csv"
    split: {{rows: 14}}
    success_file: _SUCCESS
  loyal: {{table: loyal, destination: ads, path: "{{{{day}}}}/loyal.csv", key: person_id, send: changes}}
"""
_QUERIES = {
    "domain/guests": "SELECT member, lower(mail) AS email, points FROM members",
    "segments/loyal": "SELECT person_id, sum(points) AS points FROM guests GROUP BY 1",
}
_FOLDERS = {
    "lake": "lake",
    "tills": "{site}/drops",
    "club": "{{url: {site}/drops}}",
    "members": 'files: "{{{{day}}}}/members.csv"',
    "crm": "out/crm",
    "ads": "out/ads",
}
_LAYOUTS = {
    "folders": _FOLDERS,
    "servers": {
        "lake": "lake",
        "tills": "sftp://sftp@{site}/drops",
        "club": '{{url: "{api}/members/{{{{day}}}}", paging: {{type: page}}, auth: {{type: bearer, connection: api}}}}',
        "members": "read: {{row_path: rows}}",
        "crm": "sftp://sftp@{site}/work/out/crm",
        "ads": "s3://s3@seamline/out/ads",
    },
    "bucket": _FOLDERS | {"lake": "s3://s3@seamline/lake", "club": "{{url: s3://s3@seamline/drops}}"},
}
_FIRST_NAMES = ("Ann", "Bashir", "Chen", "Dora", "Emeka", "Farah")
_SURNAMES = ("Okafor", "Lindqvist", "Marquez", "Tanaka", "Whitfield", "Novak", "Haddad")


def project_files(layout, site, api):
    places = {name: text.format(site=site, api=api) for name, text in _LAYOUTS[layout].items()}
    settings = _PROJECT.format(site=site, api=api, **places)
    if layout == "servers":
        settings += "  posted: {table: loyal, destination: hook}\n"
    return {"seamline.yaml": settings} | {f"sql/{name}.sql": query for name, query in _QUERIES.items()}


def drops(key):
    for day in DAYS:
        for number, rows in enumerate(_customers(day)):
            text = "id,op,name,email,note\n" + "".join(f"{row},{UNLOADED}\n" for row in rows)
            yield f"{day}/customers_{number}.csv.gz.pgp", key.encrypt(gzip.compress(text.encode()))
        rows = (",".join(map(str, row.values())) + "\n" for row in _members(day))
        yield f"{day}/members.csv", ("member,mail,points\n" + "".join(rows)).encode()


def members_page(day, page):
    return json.dumps({"rows": _members(day)[(page - 1) * 8 : page * 8]}).encode()


def _person(number):
    name = f"{_FIRST_NAMES[number % 6]} {_SURNAMES[number % 7]}"
    return name, f"{name.replace(' ', '.').lower()}@example.com"


def _customers(day):
    """Two files. The second day deletes enough people to need fewer parts, and merges and splits others."""
    owners = {
        DAYS[0]: {number: number for number in range(30)} | {30: 3, 31: 4},
        DAYS[1]: {30: 33, 5: 6, 32: 32} | dict.fromkeys(range(20, 29)),
        DAYS[2]: {5: 5, 21: 21, 34: 34, 2: None},
    }[day]
    rows = [
        f"{key},D,," if owner is None else ",".join([str(key), "U", *_person(owner)]) for key, owner in owners.items()
    ]
    rows += [f"{key},U,{','.join(_person(key))}" for key in range(10, 19)] + ["bad,U,,"]
    return rows[::2], rows[1::2]


def _members(day):
    chance = random.Random(DAYS.index(day) if day in DAYS else -1)
    chosen = sorted(chance.sample(range(20), 14))
    return [{"member": f"m{n}", "mail": _person(n)[1].upper(), "points": chance.randrange(3)} for n in chosen]
