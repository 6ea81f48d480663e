"""Everything that goes to executors or comes back is encrypted with a key that lasts as long as the session.

The key travels as a file of the session and the sealed code in plans, so neither a plan nor a disk gives a secret away.
"""

import secrets
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pyspark import cloudpickle

KEY_FILE = "seamline.key"
_NONCE_BYTES = 12


def new_key() -> bytes:
    return AESGCM.generate_key(256)


def seal(key: bytes, value: Any) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, cloudpickle.dumps(value), None)


def unseal(key: bytes, sealed: bytes) -> Any:
    return cloudpickle.loads(AESGCM(key).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None))
