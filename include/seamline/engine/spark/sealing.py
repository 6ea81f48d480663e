"""Everything that goes to executors or comes back is encrypted with a key that lasts as long as the session.

The key travels as a file of the session and the sealed code in plans, so neither a plan nor a disk gives a secret away.
"""

from typing import Any

from pyspark import cloudpickle

from seamline.cipher import decrypt, encrypt

KEY_FILE = "seamline.key"


def seal(key: bytes, value: Any) -> bytes:
    return encrypt(key, cloudpickle.dumps(value))


def unseal(key: bytes, sealed: bytes) -> Any:
    return cloudpickle.loads(decrypt(key, sealed))
