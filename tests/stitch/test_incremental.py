"""A run that looks only at what has changed, against one that reads and clusters every record under the same model."""

import json
import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from seamline.lake import Part
from seamline.stitch import state
from seamline.stitch.cluster import rounds
from seamline.stitch.embedded import incremental
from seamline.stitch.embedded import run as embedded
from seamline.stitch.embedded.cache import read_cache, read_keys
from seamline.stitch.embedded.incremental import PackedRecords
from seamline.stitch.normalise import inputs
from seamline.stitch.snapshot import read_snapshot
from seamline.stitch.step import stitch
from tests.support.engines import TAGS, messy, next_day, published
from tests.support.people import Crowd, table


class Nights:
    """Two feeds that send only their changes, and that are stitched both ways each night."""

    def __init__(self, workspace, monkeypatch):
        self.workspace, self.lake, self.day, self.rows = workspace, workspace.root / "lake", date(2025, 1, 1), {}
        self.updates, self.read = [], []
        update, hash_rows = embedded.update, inputs.hash_rows
        monkeypatch.setattr(embedded, "update", lambda *given: self.updates.append(1) or update(*given))
        monkeypatch.setattr(inputs, "hash_rows", lambda texts, rows: self.read.append(rows) or hash_rows(texts, rows))
        self.configure()

    def configure(self, settings=None, **phone):
        columns = {"id": "string", "seen": "datetime", "op": "string"} | {name: {"tag": TAGS[name]} for name in TAGS}
        columns["phone"] |= phone
        feed = {"courier": "drops", "key": "id", "updated": "seen", "delete": {"op": "D"}, "required": False}
        feeds = {name: feed | {"files": name + "-{{day}}.csv", "columns": columns} for name in ("web", "tills")}
        project = {"name": "shop", "couriers": {"drops": {"url": "drops"}}, "feeds": feeds, "stitch": settings or {}}
        self.workspace.configure(json.dumps(project))

    def load(self, rows, again=()):
        rows, self.day = {row["id"]: row for row in rows}, self.day + timedelta(1)
        sent = [row for key, row in rows.items() if self.rows.get(key) != row or key in again]
        sent += [row | {"op": "D"} for key, row in self.rows.items() if key not in rows]
        self.rows, blank = rows, dict.fromkeys([*TAGS, "op"]) | {"feed": "web", "seen": str(self.day)}
        for (name,), own in table([blank | row for row in sent]).group_by("feed"):
            self.workspace.write(f"drops/{name}-{self.day}.csv", own.select("id", "seen", "op", *TAGS).write_csv())
        self.workspace.run(str(self.day), through="load")

    def start(self, rows):
        self.load(rows)
        return self._stitch()

    def stitch(self, rows=None, again=()):
        if rows is not None:
            self.load(rows, again)
        before = shutil.copytree(self.lake, self.lake.with_name("before"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(embedded, "read_cache", lambda _: None)
            expected = self._stitch()
        assert not self.updates
        shutil.rmtree(self.lake)
        before.rename(self.lake)
        found = self._stitch()
        assert self.updates
        assert [name for name in found if found[name] != expected[name]] == []
        return found

    def _stitch(self):
        self.updates.clear()
        self.read.clear()
        context = self.workspace.context(str(self.day))
        result = published(context, stitch(context))
        identities = context.lake.table("identities")
        cache = read_cache(identities)
        return result | {
            "keys": [keys.tolist() for keys in read_keys(identities).columns],
            "components": read_snapshot(identities).resolution.components.tolist(),
            "cache": [each.tolist() for each in (cache.origins, cache.updated, cache.traits.homes, cache.traits.mixed)],
            "birthdates": sorted(cache.birthdates.rows()),
            "owners": context.lake.table("person_keys").scan().collect().rows(),
        }


@pytest.fixture
def nights(workspace, monkeypatch):
    return Nights(workspace, monkeypatch)


def over_shared(result):
    return {value for _, _, value, reason in result["junk"] if reason == "over-shared"}


@pytest.mark.parametrize("largest_component", [2, rounds.LARGEST_COMPONENT])
def test_records_that_come_go_and_change(nights, monkeypatch, largest_component):
    monkeypatch.setattr(rounds, "LARGEST_COMPONENT", largest_component)
    rows = messy(900, 195, 30, seed=largest_component)
    rows += [row | {"id": f"twin{row['id']}", "member": "other"} for row in rows[:40]]  # Signs of under-merging.
    names = [f"{row['feed']}:{row['id']}" for row in rows]
    late = rows[300] | {"id": "late", "feed": "web"}
    same, apart = [[names[0], names[50], "web:late"]], [[names[300], "web:late"]]
    overrides = {"same_person": same, "different_people": apart, "alone": [names[7], names[-50]]}
    nights.configure(overrides | {"blocklist": {"surname": [rows[20]["surname"]]}})
    nights.start(rows)
    for day in range(4):
        rows = next_day(rows, 12, day)
        result = nights.stitch(rows + [late] * (day in (1, 2)))
        assert sum(nights.read) < 30
    assert {change for _, change, *_ in result["identity_changes"]} >= {"new", "merged", "split", "retired"}


def test_values_that_become_junk_and_cease_to_be(nights):
    crowd = Crowd(3).fill(1800)
    shared = [
        ({"phone": "9375550142"}, 9),
        ({"email_2": "desk@shop.example"}, 9),
        ({"old_account": "walkin"}, 13),
        ({"address": "1 Mall Road", "postal": "45402"}, 31),
        ({"birthdate": "1971-02-03"}, 19),
    ]
    holders = [
        [crowd.person(id=f"h{kind}-{number}", surname=crowd.word() + crowd.word(), **value) for number in range(count)]
        for kind, (value, count) in enumerate(shared)
    ]
    # One surname has half of this email's records. Among some of them, it would be junk.
    crowd.rows += [crowd.person(id=f"f{number}", email="big@family.example", surname="Big") for number in range(12)]
    others = [crowd.person(id=f"o{number}", email="big@family.example") for number in range(10)]
    few = crowd.rows + others + [row for own in holders for row in own[1:]]
    last = [own[0] for own in holders] + [row | {"id": f"{row['id']}b", "email": None} for row in others]
    last += [crowd.person(id=f"b{number}", birthdate="1971-02-03") for number in range(40)]
    assert not over_shared(nights.start(few))
    assert len(over_shared(nights.stitch(few + last))) == len(shared)
    assert len(over_shared(nights.stitch(few[1:] + last))) == len(shared)
    assert not over_shared(nights.stitch(few))


def test_a_newer_date_alone_moves_a_household(nights):
    crowd = Crowd().fill(100)
    ann = crowd.person(id="old", seen="2024-01-01")
    rows = [*crowd.rows, ann, ann | {"id": "new", "seen": "2024-02-01", "address": "9 Other Road"}]
    first = nights.start(rows)
    second = nights.stitch([*crowd.rows, ann | {"seen": "2024-03-01"}, rows[-1]])
    assert second["identities"] == first["identities"]
    assert len(set(second["households"]) - set(first["households"])) == 1


def test_a_feed_that_dates_every_record_anew_is_unpacked_in_batches(nights, monkeypatch):
    monkeypatch.setattr(incremental, "_REDATED_ROWS", 50)
    crowd, sizes, take = Crowd().fill(150), [], PackedRecords.take
    rows = [row | {"address": f"{number} Elm Road"} for number, row in enumerate(crowd.rows)]
    first = nights.start(rows)
    monkeypatch.setattr(PackedRecords, "take", lambda packed, rows: sizes.append(len(rows)) or take(packed, rows))
    second = nights.stitch([row | {"seen": f"2025-02-{crowd.random.randint(10, 28)}"} for row in rows])
    assert second["identities"] == first["identities"]
    assert second["households"] != first["households"]
    assert max(sizes) < len(rows) / 2


def test_a_key_that_two_people_hold_stays_nobodys_when_one_is_sent_again(nights):
    crowd = Crowd().fill(100)
    rows = crowd.rows + [crowd.person(id=name, account="joint", member=name) for name in ("ann", "bob")]
    assert nights.start(rows)["person_keys"] == []
    assert nights.stitch(rows, again={"ann"})["person_keys"] == []


def test_rows_that_are_sent_again_undone_corrected_and_reloaded(nights, workspace):
    rows = Crowd().fill(300).rows
    rows[0]["phone"] = "9375550142"
    first = nights.start(rows)
    again = {row["id"] for row in random.Random(0).sample(rows, 200)}
    assert nights.stitch(rows, again)["outcome"].counts["changed"] == 0

    nights.stitch([*rows[:-1], rows[5] | {"id": rows[-1]["id"]}])
    workspace.seamline("undo", f"web-{nights.day}.csv")
    assert nights.stitch()["cleaned"] == first["cleaned"]

    drop = workspace.root / "drops/web-2025-01-03.csv"
    sent = pl.read_csv(drop, infer_schema=False)
    sent[0, "surname"] = "Corrected"
    sent.write_csv(drop)
    workspace.run("2025-01-03", through="load")
    assert nights.stitch()["outcome"].counts["changed"] == 1

    # The same rows of the same files now have other values.
    nights.configure(nulls=["9375550142"])
    workspace.seamline("reload", "web")
    assert nights.stitch()["outcome"].counts["changed"] == 1


@pytest.mark.parametrize("is_erased", [True, False])
def test_a_record_that_goes_leaves_nothing_in_the_state(nights, workspace, is_erased):
    crowd = Crowd().fill(100)
    nights.start(crowd.rows)
    nights.stitch([*crowd.rows, crowd.person(id="zed", surname="Quxxle", birthdate="1921-03-07", account="acctzzz")])
    identities = workspace.context().lake.table("identities")
    row, cache = identities.scan().collect()["record_key"].index_of("zed"), read_cache(identities)
    hashes = [cache.origins, cache.traits.homes, *read_keys(identities).columns]
    marks = {b"quxxle", b"acctzzz", *(each[row].tobytes() for each in hashes if (each == each[row]).sum() == 1)}

    def traces():
        files = [file.read_bytes() for file in nights.lake.glob("state/identities/*/snapshot/*")]
        return {mark for mark in marks if any(mark in file for file in files)}

    assert traces() == marks
    if is_erased:
        workspace.seamline("forget", "--id", "web:zed", "--yes")
    else:
        nights.stitch(crowd.rows)
    assert not traces()


def test_the_last_snapshot_is_let_go_before_it_is_deleted(nights, monkeypatch):
    """A network file system cannot remove a folder while one of its files is mapped."""
    rows, maps = Crowd().fill(50).rows, []
    nights.load(rows[1:])
    stitch(nights.workspace.context())
    nights.load(rows)
    monkeypatch.setattr(
        state, "_discard_earlier_snapshots", lambda *_: maps.append(Path("/proc/self/maps").read_text())
    )
    stitch(nights.workspace.context())
    assert nights.updates
    assert f"{nights.lake}/state" not in maps[0]


def test_a_few_new_rows_in_a_part_of_many_row_groups(nights, workspace):
    rows = Crowd().fill(300).rows
    nights.start(rows)
    nights.load([*rows, *(row | {"id": f"n{row['id']}"} for row in rows[:9])])
    web = workspace.context().lake.table("web")
    shuffled = web.scan().collect().sample(fraction=1, shuffle=True, seed=0)
    shuffled.write_parquet(nights.lake / "tables/web/compacted.parquet", row_group_size=25)
    web.rearrange(web.parts, [Part("tables/web/compacted.parquet", len(shuffled))])
    assert nights.stitch()["outcome"].counts["changed"] == sum(nights.read) == 9


def test_new_rows_that_another_tool_has_compacted_with_the_old(nights, workspace):
    rows = Crowd().fill(100).rows
    nights.start(rows[3:])
    nights.load(rows)
    assert workspace.delta("web").optimize.compact()["numFilesAdded"] == 1
    assert nights.stitch()["outcome"].counts["changed"] == sum(nights.read) == 3


def test_a_busy_day_is_a_full_run_under_the_stored_model(nights, workspace, monkeypatch):
    """Updating so many records would take more memory."""
    monkeypatch.setattr(embedded, "_QUIET_RECORDS", 0)
    rows = Crowd().fill(200).rows
    nights.start(rows[25:])
    quiet = nights.stitch(rows[20:])
    nights.load(rows)
    nights.updates.clear()
    counts = stitch(workspace.context()).counts
    assert (counts["changed"], counts["refitted"], nights.updates) == (20, 0, [])
    assert set(workspace.rows("identities", "source_table", "record_key", "person_id")) > {
        row[:3] for row in quiet["identities"]
    }


def test_a_table_with_no_provenance_is_known_by_its_parts(nights, workspace):
    def add(rows):
        till = workspace.context().lake.table("till")
        new = table(rows).select("id", "surname", "email").to_arrow()
        change = till.change(new.schema)
        change.write([new])
        change.commit(keep=till.parts[-1:])

    project = json.loads((workspace.root / "seamline.yaml").read_text())
    till = {"key": "id", "tags": {"surname": "surname", "email": "email"}}
    workspace.configure(json.dumps(project | {"tables": {"till": till}}))
    workspace.write("sql/domain/till.sql", "SELECT 1")
    rows = Crowd().fill(300).rows
    add(rows[:5])
    add(rows[5:100])
    nights.start(rows)
    add(rows[100:103])
    assert nights.stitch()["outcome"].counts["records"] == len(rows) + 98
    assert sum(nights.read) == 3


@pytest.mark.parametrize("column", ["account", "member"])
def test_a_key_that_becomes_case_sensitive_and_ceases_to_be(nights, column):
    crowd = Crowd().fill(300)
    ann = crowd.person()
    spelt = [("web", "m-77"), ("tills", "M-77"), ("web", "AbC"), ("tills", "abc"), ("web", "M-77"), ("tills", "aBC")]
    people = [crowd.person() if column == "account" else ann for _ in spelt]
    rows = [each | {"id": f"k{n}", "feed": spelt[n][0], column: spelt[n][1]} for n, each in enumerate(people)]

    def joined(result):
        ids = {key: person for _, key, person, *_ in result["identities"]}
        return [ids["k0"] == ids["k1"], ids["k2"] == ids["k3"]]

    assert joined(nights.start(crowd.rows + rows[:4])) == [True, True]
    assert joined(nights.stitch(crowd.rows + rows[:5])) == [False, True]
    assert joined(nights.stitch(crowd.rows + rows)) == [False, False]
    assert joined(nights.stitch(crowd.rows[1:] + rows)) == [False, False]
    assert joined(nights.stitch(crowd.rows + rows[:4])) == [True, True]
