import numpy as np

from seamline.lake.erasures import Suppression, anybody_is_erased, begin_erasure, end_erasures


def test_a_listing_that_misses_hashes_while_they_are_merged_is_not_believed(workspace, monkeypatch):
    workspace.configure("name: test")
    lake = workspace.context().lake
    assert not anybody_is_erased(lake.store)
    begin_erasure(lake.store, "first", Suppression(lake.secret, np.array([7], np.uint64)), "")
    listing = lake.store.list

    def only_what_is_there_throughout(folder):
        monkeypatch.undo()
        before = list(listing(folder))
        end_erasures(lake.store, ["first"])
        return [entry for entry in listing(folder) if entry in before]

    monkeypatch.setattr(lake.store, "list", only_what_is_there_throughout)
    assert Suppression.of(lake).hashes.tolist() == [7]
