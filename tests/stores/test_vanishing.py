import pytest

from seamline.errors import TransientError
from seamline.stores.folder import FolderStore


def test_a_folder_that_a_rival_removes_during_a_write_is_worth_a_retry(tmp_path):
    store = FolderStore(tmp_path)
    with pytest.raises(TransientError, match="removed meanwhile"), store.create("state/1/model"):
        store.delete_folder("state/1")
