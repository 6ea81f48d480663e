"""PGP keys, as fixtures, and plain gpg in the part of the people at the other end."""

import subprocess
from dataclasses import dataclass

import pytest

from seamline.pgp import generate_key
from seamline.pgp.gpg import open_home

PASSPHRASE = "correct horse £ battery"


class Partner:
    """Someone else's GnuPG."""

    def __init__(self, home):
        self.home = home

    def gpg(self, *arguments, stdin=b"", passphrase=PASSPHRASE):
        command = ["gpg", "--homedir", self.home, "--batch", "--quiet", "--passphrase", passphrase, *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def learn(self, pair):
        self.gpg("--import", stdin=pair.private.encode())
        return Key(*pair, self)


@dataclass(frozen=True)
class Key:
    private: str
    public: str
    fingerprint: str
    partner: Partner
    passphrase: str = PASSPHRASE

    def encrypt(self, content, *options, signer=None):
        """Encrypt to this key as a sender would. `options` go to gpg, such as `--armor`."""
        signing = ("--sign", "--local-user", signer.fingerprint) if signer else ()
        return self.partner.gpg(*options, *signing, "--recipient", self.fingerprint, "--encrypt", stdin=content)

    def decrypt(self, content):
        return self.partner.gpg("--decrypt", stdin=content)


@pytest.fixture(scope="session")
def partner():
    with open_home() as gpg:
        yield Partner(gpg.gnupghome)


@pytest.fixture(scope="session")
def pgp_key(partner):
    return partner.learn(generate_key("Ours", PASSPHRASE, bits=2048))


@pytest.fixture(scope="session")
def other_pgp_key(partner):
    return partner.learn(generate_key("Theirs", PASSPHRASE, bits=2048))


@pytest.fixture
def pgp_project(workspace, pgp_key, monkeypatch):
    """`pgp_key`, put in the workspace. Gives a courier's `pgp` setting; keys/public.asc is for destinations."""
    workspace.write("keys/private.asc", pgp_key.private)
    workspace.write("keys/public.asc", pgp_key.public)
    monkeypatch.setenv("PGP_PASSPHRASE", pgp_key.passphrase)
    return "{key_file: keys/private.asc, passphrase_env: PGP_PASSPHRASE}"
