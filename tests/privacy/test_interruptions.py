"""An erasure that is cut short, held up, or run beside a load."""

import pytest

from seamline.config.plan import Step
from seamline.errors import TransientError
from seamline.lake.table import Change
from seamline.load.parse.writing import HistoryWriter
from seamline.runner.steps import run_step
from seamline.stores.folder import FolderStore
from tests.support.shop import MINA, OTTO, ZELDA

EMAIL = ("--email", "zelda.q@mail.example")


class Killed(BaseException):
    pass


def kill_at(patch, number):
    """Nothing is written or deleted from that change to the lake on, as after a kill."""
    changes = iter(range(number))

    def until_killed(method):
        def call(*arguments, **options):
            if next(changes, None) is None:
                raise Killed
            return method(*arguments, **options)

        return call

    for name in ("create", "copy", "delete", "delete_folder"):
        patch.setattr(FolderStore, name, until_killed(getattr(FolderStore, name)))


@pytest.mark.parametrize(("number", "by_command"), [(1, True), (4, False), (11, True), (24, False), (40, True)])
def test_a_killed_erasure_is_finished_by_the_command_or_the_next_run(shop, monkeypatch, number, by_command):
    shop.run(1, ZELDA, OTTO, MINA, "c1,Zelda,ragged")
    others = shop.ids
    her_id = others.pop("c1")
    with monkeypatch.context() as patch:
        kill_at(patch, number)
        with pytest.raises(Killed):
            shop.forget(*EMAIL)
    if by_command:
        shop.forget(*EMAIL)
    else:
        shop.run(2, ZELDA)
    assert shop.traces("Zelda", "Juniper", her_id) == {}
    assert shop.ids == others
    assert [receipt["people"] for receipt in shop.receipts] == [1]


@pytest.mark.parametrize(("owner", "method"), [(HistoryWriter, "write"), (Change, "link"), (Change, "commit")])
def test_a_load_in_flight_cannot_bring_them_back(shop, monkeypatch, owner, method):
    shop.run(1, ZELDA, OTTO)
    shop.drop(2, ZELDA, MINA)
    context, original = shop.workspace.context("2025-01-02"), getattr(owner, method)

    def overtaken(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        shop.forget(*EMAIL)
        return original(*arguments, **options)

    run_step(context, Step("fetch", "customers", "office"))
    monkeypatch.setattr(owner, method, overtaken)
    with pytest.raises(TransientError):
        run_step(context, Step("load", "customers"))
    assert shop.traces("Zelda") == {}
    run_step(context, Step("load", "customers"))
    assert shop.keys == ["c2", "c3"]


def test_a_table_that_cannot_be_rebuilt_keeps_the_erasure_open(shop):
    shop.workspace.write("sql/segments/initials.sql", "SELECT reverse(surname) AS backwards FROM customer_360")
    shop.configure(rest="tables: {initials: {checks: {min_rows: 2}}}")
    shop.run(1, ZELDA, OTTO)
    assert "`initials` failed its checks" in shop.forget(*EMAIL, code=1).err
    assert shop.traces("Quarrington") == {}
    assert not shop.receipts
    shop.workspace.seamline("accept", "initials")
    shop.run(1)
    assert shop.traces("notgnirrauQ") == {}
    assert shop.receipts
