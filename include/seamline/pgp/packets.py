"""The little that is read of OpenPGP's packets without gpg (RFC 9580, section 4.2)."""

from codecs import BOM_UTF8

_PUBLIC_KEY_SESSION, _PASSPHRASE_SESSION, _PRIMARY_KEY, _MARKER, _USER_ID, _SUBKEY = 1, 3, 6, 10, 13, 14
_PUBLIC_KEY_ALGORITHMS = {1, 2, 8, 16, 18, 20, 25, 26}
_KEY_DERIVATIONS = {0, 1, 3, 4}


def looks_encrypted(head: bytes) -> bool:
    """Whether a file that starts with `head` (32 bytes or more) is a PGP message, binary or armoured."""
    if head.removeprefix(BOM_UTF8).lstrip().startswith(b"-----BEGIN PGP MESSAGE"):
        return True
    if len(head) < 16 or head[0] < 0x80:
        return False
    tag, start, _ = _header(head)
    # The tag alone is not enough: CBOR and accented UTF-8 start with the same bytes.
    body = head[start:]
    if tag == _PUBLIC_KEY_SESSION:
        return body[0] == 3 and body[9] in _PUBLIC_KEY_ALGORITHMS
    if tag == _PASSPHRASE_SESSION:
        return body[0] == 4 and body[2] in _KEY_DERIVATIONS
    return tag == _MARKER and body.startswith(b"PGP")


def bare_subkey(public_key: bytes) -> bytes:
    """The key's first subkey as a key by itself: it has the same id, and none of its owner's preferences."""
    while True:
        tag, start, length = _header(public_key)
        if tag == _SUBKEY:
            return _packet(_PRIMARY_KEY, public_key[start : start + length]) + _packet(_USER_ID, b"Recipient")
        public_key = public_key[start + length :]


def _header(packet: bytes) -> tuple[int, int, int]:
    """The tag, where the body starts, and its length."""
    if not packet[0] & 0x40:
        start = (2, 3, 5, 1)[packet[0] & 3]
        return packet[0] >> 2 & 0x0F, start, int.from_bytes(packet[1:start])
    tag = packet[0] & 0x3F
    if packet[1] < 192:
        return tag, 2, packet[1]
    if packet[1] < 224:
        return tag, 3, int.from_bytes(packet[1:3]) - (192 << 8) + 192
    return tag, 6, int.from_bytes(packet[2:6])


def _packet(tag: int, body: bytes) -> bytes:
    return bytes([0xC0 | tag, 0xFF]) + len(body).to_bytes(4) + body
