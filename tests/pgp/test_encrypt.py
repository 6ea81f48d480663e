import io
import random
import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from seamline.config.pgp import Encryption
from seamline.errors import ConfigError, TransientError
from seamline.pgp import open_recipient

CONTENT = random.Random(1).randbytes(3_000_000)


@pytest.fixture
def recipient_with(tmp_path):
    def recipient(public, **settings):
        (tmp_path / "public.asc").write_text(public)
        return open_recipient(Encryption(key_file=tmp_path / "public.asc", **settings), None)

    return recipient


def made_in_2020(partner, *subkey_lifetimes, lifetime="never", algorithm="cv25519"):
    then = ("--faked-system-time", "20200101T000000!", "--status-fd", "1", "--yes")
    made = partner.gpg(*then, "--quick-generate-key", "Partner", "ed25519", "sign", lifetime, passphrase="")
    fingerprint = next(line for line in made.decode().splitlines() if "KEY_CREATED" in line).split()[3]
    for subkey_lifetime in subkey_lifetimes:
        partner.gpg(*then, "--quick-add-key", fingerprint, algorithm, "encr", subkey_lifetime, passphrase="")
    return partner.gpg("--armor", "--export", fingerprint).decode()


@pytest.mark.parametrize("armor", [False, True])
def test_the_recipient_reads_it_with_plain_gpg(recipient_with, pgp_key, armor):
    target = io.BytesIO()
    with recipient_with(pgp_key.public, armor=armor) as recipient, recipient.encrypt(target) as writer:
        writer.write(CONTENT)
        assert writer.tell() == len(CONTENT)
    assert pgp_key.decrypt(target.getvalue()) == CONTENT
    assert target.getvalue().startswith(b"-----BEGIN PGP MESSAGE") == armor
    assert b"mdc_method: 2" in pgp_key.partner.gpg("--list-packets", stdin=target.getvalue())
    assert recipient.warnings == []


def test_our_keys_do_not_advertise_ocb(pgp_key):
    packets = pgp_key.partner.gpg("--list-packets", stdin=pgp_key.public.encode())
    assert re.search(rb"features: 0[15]", packets)
    assert b"pref-aead" not in packets


@pytest.mark.parametrize("algorithm", ["cv25519", "nistp256", "elg1024"])
def test_gpgs_own_keys_get_mdc_whatever_they_advertise(recipient_with, partner, algorithm):
    target = io.BytesIO()
    with (
        recipient_with(made_in_2020(partner, "never", algorithm=algorithm)) as recipient,
        recipient.encrypt(target) as f,
    ):
        f.write(b"x")
    assert b"mdc_method: 2" in partner.gpg("--list-packets", stdin=target.getvalue())
    assert partner.gpg("--decrypt", stdin=target.getvalue()) == b"x"


def test_an_interrupted_file_does_not_decrypt(recipient_with, pgp_key):
    target = io.BytesIO()

    def interrupt():
        with recipient_with(pgp_key.public) as recipient, recipient.encrypt(target) as writer:
            writer.write(CONTENT)
            raise KeyError

    with pytest.raises(KeyError):
        interrupt()
    with pytest.raises(subprocess.CalledProcessError):
        pgp_key.decrypt(target.getvalue())


@pytest.mark.parametrize("content", [b"small", CONTENT], ids=["small", "large"])
def test_an_unwritable_target_fails_with_its_own_error(recipient_with, pgp_key, content):
    class Full:
        def write(self, data):
            raise TransientError("the disk is full")

    with (
        recipient_with(pgp_key.public) as recipient,
        pytest.raises(TransientError, match="disk is full"),
        recipient.encrypt(Full()) as writer,
    ):
        writer.write(content)


@pytest.mark.parametrize(
    ("subkeys", "lifetime", "message"),
    [
        ((), "never", "has no encryption subkey"),
        (("never", "never"), "never", "has 2 encryption subkeys"),
        (("10d",), "never", "encryption subkey of the PGP key [0-9A-F]{40} in .* expired on 2020-01-11"),
        (("never",), "20d", "^the PGP key [0-9A-F]{40} in .* expired on 2020-01-21"),
    ],
)
def test_a_key_needs_exactly_one_usable_subkey(recipient_with, partner, subkeys, lifetime, message):
    with pytest.raises(ConfigError, match=message), recipient_with(made_in_2020(partner, *subkeys, lifetime=lifetime)):
        pass


def test_a_file_with_two_keys_is_refused(recipient_with, pgp_key, other_pgp_key):
    with pytest.raises(ConfigError, match="holds 2 PGP keys"), recipient_with(pgp_key.public + other_pgp_key.public):
        pass


@pytest.mark.parametrize(("days", "warns"), [(29, True), (32, False)])
def test_a_subkey_near_its_end_still_works_and_warns(recipient_with, partner, days, warns):
    end = f"{datetime.now(UTC) + timedelta(days):%Y-%m-%d}"
    target = io.BytesIO()
    with recipient_with(made_in_2020(partner, "10d", end)) as recipient, recipient.encrypt(target) as writer:
        writer.write(b"x")
    assert partner.gpg("--decrypt", stdin=target.getvalue()) == b"x"
    assert [f"expires on {end}" in warning for warning in recipient.warnings] == [True] * warns
