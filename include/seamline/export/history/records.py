# ruff: noqa
from seamline.export.history.log import (
    ExportLog as Records,
    locked_log as sole_records,
    log_folders as record_folders,
)  # FORWARD

__all__ = ["Records", "record_folders", "sole_records"]
