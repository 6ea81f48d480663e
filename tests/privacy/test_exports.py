"""Exports of changes go on after an erasure, and tell their destinations of it."""

import hashlib
import json

import pytest

from tests.support.shop import MINA, OTTO, ZELDA

EXPORT = """
    destinations: {crm: {url: out}}
    exports:
      people: {table: customer_360, destination: crm, send: changes, path: "{{day}}/people.jsonl",
               channel: none, SETTINGS}
"""
HASHED = hashlib.sha256(b"zelda.q@mail.example").hexdigest()


def sent(shop, day):
    lines = (shop.workspace.root / f"out/2025-01-{day:02}/people.jsonl").read_text().splitlines()
    return [{name: value for name, value in json.loads(line).items() if value} for line in lines]


@pytest.mark.parametrize(
    ("settings", "removal"),
    [
        ("columns: [email, surname], key: email", {"email": "zelda.q@mail.example"}),
        ("columns: [email, surname], key: email, hash: {email: email}", {"email": HASHED}),
        ("columns: [email, surname]", {"email": "zelda.q@mail.example", "surname": "Quarrington"}),
    ],
)
def test_the_next_delivery_removes_them_by_their_key(shop, settings, removal):
    shop.configure(rest=EXPORT.replace("SETTINGS", settings))
    shop.run(1, ZELDA, OTTO, MINA, through="export")
    shop.run(2, OTTO.replace("otto@", "otto.b@"))
    shop.forget("--email", "zelda.q@mail.example")
    shop.forget("--email", "mina@mail.example")
    assert shop.traces("Zelda", "Quarrington", HASHED, "Okonjo") == {}
    shop.run(2, through="export")
    assert removal | {"change_type": "removed"} in sent(shop, 2)
    assert [row["change_type"] for row in sent(shop, 2)] == ["removed", "removed", "removed", "added"]


def test_the_last_person_can_be_erased(shop):
    shop.configure(rest=EXPORT.replace("SETTINGS", "columns: [person_id, email]"))
    shop.run(1, ZELDA, through="export")
    her_id = shop.ids["c1"]
    shop.forget("--id", her_id)
    shop.run(2, ZELDA, through="export")
    assert sent(shop, 2) == [{"person_id": her_id, "change_type": "removed"}]
    assert shop.traces("Zelda", her_id) == {}
