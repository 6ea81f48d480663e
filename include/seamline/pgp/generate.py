"""Makes keys that any partner's PGP software can encrypt to."""

from typing import NamedTuple

from seamline.errors import ConfigError
from seamline.pgp.home import open_home

# Naming the preferences leaves out OCB, whose packets many libraries cannot read.
_PREFERENCES = "AES256 AES192 AES SHA512 SHA384 SHA256 ZLIB ZIP Uncompressed"
# 256 times gpg's least. Opening a keyring pays for it once.
_STRETCHING = 1 << 24
LIFETIME_DAYS = 730


class KeyPair(NamedTuple):
    private: str
    public: str
    fingerprint: str

    def __repr__(self) -> str:
        return f"KeyPair({self.fingerprint})"


def generate_key(name: str, passphrase: str, *, days: int = LIFETIME_DAYS, bits: int = 4096) -> KeyPair:
    """An RSA key with one encryption subkey, armoured. It expires after `days`, or never if that is 0."""
    # gpg reads both from a line of its own, and trims it.
    if not all(text and text.isprintable() and text == text.strip() for text in (name, passphrase)):
        raise ConfigError("a key's name and passphrase must each be one line, with no space at either end")
    parameters = {
        "Key-Type": "RSA",
        "Key-Length": bits,
        "Key-Usage": "sign",
        "Subkey-Type": "RSA",
        "Subkey-Length": bits,
        "Subkey-Usage": "encrypt",
        "Name-Real": name,
        "Expire-Date": days,
        "Preferences": _PREFERENCES,
        "Passphrase": passphrase,
    }
    with open_home(_STRETCHING) as gpg:
        fingerprint = gpg.gen_key("".join(f"{key}: {value}\n" for key, value in parameters.items())).fingerprint
        private = fingerprint and gpg.export_keys(fingerprint, secret=True, passphrase=passphrase)
        if not private:
            raise ConfigError(
                "gpg could not make the key", "Check that GnuPG 2.2 or later and gpg-agent are installed."
            )
        return KeyPair(private, gpg.export_keys(fingerprint), fingerprint)
