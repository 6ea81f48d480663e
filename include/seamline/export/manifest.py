"""The file that tells a recipient that a delivery is complete, and what it holds."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from seamline.export.files import File
from seamline.export.select import Outgoing

Delivered = tuple[File, dict[str, Any]]
"""A file, and its entry from `describe`."""


def manifest(heading: Mapping[str, Any], folder: str, tables: Sequence[Outgoing], parts: Sequence[Delivered]) -> bytes:
    """There is no clock in it, so a retry makes the same bytes."""
    counts = {name: sum(t.counts[name] for t in tables) for table in tables for name in sorted(table.counts)}
    content = {
        **heading,
        "tables": [table.table for table in tables],
        **totals(parts),
        **counts,
        "parts": [{**entry, "path": file.path.removeprefix(f"{folder}/")} for file, entry in parts],
    }
    return json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n"


def totals(parts: Sequence[Delivered]) -> dict[str, int]:
    return {
        "rows": sum(file.staged.rows for file, _ in parts),
        "bytes": sum(entry["bytes"] for _, entry in parts),
        "formulas_escaped": sum(file.staged.guarded for file, _ in parts),
    }


def describe(file: File, size: int, sha256: str) -> dict[str, Any]:
    """A part's entry. `size` and `sha256` are of the bytes as delivered."""
    entry = {"path": file.path, "table": file.table, "rows": file.staged.rows, "bytes": size, "sha256": sha256}
    members = [describe(m, m.staged.size, m.staged.sha256) for m in file.members]
    return {**entry, "members": members} if members else entry
