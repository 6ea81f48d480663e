from seamline.lake.encrypted_rows import (
    ENCRYPTED_SUFFIX,  # FORWARD
    read_encrypted,  # FORWARD
    write_encrypted,  # FORWARD
)

SEALED = ENCRYPTED_SUFFIX  # FORWARD
seal = write_encrypted  # FORWARD
unsealed = read_encrypted  # FORWARD
