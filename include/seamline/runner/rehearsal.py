from seamline.runner.dry_run import copy_of_lake  # FORWARD
from seamline.runner.dry_run import dry_run as rehearse  # FORWARD

__all__ = ["copy_of_lake", "rehearse"]
