"""Recognises an encrypted file by its first packet (RFC 9580, section 4.2)."""

from codecs import BOM_UTF8

_PUBLIC_KEY_SESSION, _PASSPHRASE_SESSION, _MARKER = 1, 3, 10
_PUBLIC_KEY_ALGORITHMS = {1, 2, 8, 16, 18, 20, 25, 26}
_KEY_DERIVATIONS = {0, 1, 3, 4}


def looks_encrypted(head: bytes) -> bool:
    """Whether a file that starts with `head` (32 bytes or more) is a PGP message, binary or armoured."""
    if head.removeprefix(BOM_UTF8).lstrip().startswith(b"-----BEGIN PGP MESSAGE"):
        return True
    if len(head) < 16 or head[0] < 0x80:
        return False
    if head[0] & 0x40:
        tag, length_size = head[0] & 0x3F, 1 if head[1] < 192 else 2 if head[1] < 224 else 5
    else:
        tag, length_size = head[0] >> 2 & 0x0F, (1, 2, 4, 0)[head[0] & 3]
    # The tag alone is not enough: CBOR and accented UTF-8 start with the same bytes.
    body = head[1 + length_size :]
    if tag == _PUBLIC_KEY_SESSION:
        return body[0] == 3 and body[9] in _PUBLIC_KEY_ALGORITHMS
    if tag == _PASSPHRASE_SESSION:
        return body[0] == 4 and body[2] in _KEY_DERIVATIONS
    return tag == _MARKER and body.startswith(b"PGP")
