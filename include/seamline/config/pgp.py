"""PGP settings of couriers, which decrypt, and destinations, which encrypt."""

from seamline.config.base import Model, ProjectPath


class Decryption(Model):
    key_file: ProjectPath | None = None
    """The private key."""
    passphrase_env: str | None = None
    """The environment variable that holds the key's passphrase."""
    connection: str | None = None
    """An Airflow connection that holds the key and its passphrase, instead of a file."""


class Encryption(Model):
    key_file: ProjectPath | None = None
    """The recipient's public key."""
    connection: str | None = None
    """An Airflow connection that holds the key, instead of a file."""
