"""# FORWARD: to seamline.identifiers.name."""

import polars as pl
from nicknames import with_names_csv_path


def built_in_nicknames() -> list[tuple[str, str]]:
    with with_names_csv_path() as path:
        return pl.read_csv(path, columns=["name1", "name2"]).rows()
