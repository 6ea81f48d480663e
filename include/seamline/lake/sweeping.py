from seamline.lake.maintenance import SCRATCH_AREAS as SCRATCH_AREAS  # FORWARD
from seamline.lake.maintenance import (
    delete_scratch,  # FORWARD
    delete_unfinished,  # FORWARD
    vacuum,  # FORWARD
)

sweep = vacuum  # FORWARD
sweep_unfinished = delete_unfinished  # FORWARD
sweep_scratch = delete_scratch  # FORWARD
