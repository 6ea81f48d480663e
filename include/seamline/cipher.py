"""Authenticated encryption of bytes, with AES-GCM. A message starts with its random nonce."""

import secrets

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def new_key() -> bytes:
    return AESGCM.generate_key(256)


def encrypt(key: bytes, content: bytes) -> bytes:
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, content, None)


def decrypt(key: bytes, message: bytes) -> bytes:
    return AESGCM(key).decrypt(message[:_NONCE_BYTES], message[_NONCE_BYTES:], None)
