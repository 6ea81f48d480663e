import io
import random
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor

import pytest

from seamline.config.pgp import Decryption
from seamline.errors import ConfigError, DataError, TransientError
from seamline.pgp import looks_encrypted, open_keyring

CSV = b"id,token\n" + b"".join(b"%d,%d\n" % (n, random.Random(n).getrandbits(60)) for n in range(2000)) * 60
RAW = ("--compress-algo", "none")


@pytest.fixture
def keyring_with(tmp_path, pgp_key, monkeypatch):
    def keyring(private=pgp_key.private, passphrase=pgp_key.passphrase, signer=None, **settings):
        (tmp_path / "key.asc").write_text(private)
        if passphrase is not None:
            monkeypatch.setenv("PASSPHRASE", passphrase)
            settings["passphrase_env"] = "PASSPHRASE"
        if signer:
            settings["signer_file"] = tmp_path / "signer.asc"
            settings["signer_file"].write_text(signer.public)
        return open_keyring(Decryption(key_file=tmp_path / "key.asc", **settings), None)

    return keyring


@pytest.fixture
def keyring(keyring_with):
    with keyring_with() as keyring:
        yield keyring


def read(keyring, content):
    with keyring.decrypt(io.BytesIO(content)) as plain:
        return plain.read()


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


@pytest.mark.parametrize("options", [(), RAW, ("--armor",), ("--throw-keyids",), ("--compress-algo", "bzip2")])
def test_every_form_decrypts_and_names_its_key(keyring, pgp_key, options):
    message = pgp_key.encrypt(CSV, *options)
    assert looks_encrypted(message[:32])
    with keyring.decrypt(io.BytesIO(message)) as plain:
        assert plain.key == pgp_key.fingerprint
        assert plain.read() == CSV
        plain.close()
    assert plain.key == pgp_key.fingerprint
    assert keyring.warnings == []


def test_armour_saved_by_a_windows_editor(keyring, pgp_key):
    message = BOM_UTF8 + pgp_key.encrypt(b"a\n1\n", "--armor").replace(b"\n", b"\r\n") + b"\r\n"
    assert looks_encrypted(message[:32])
    assert read(keyring, message) == b"a\n1\n"


def test_an_empty_file(keyring, pgp_key):
    assert read(keyring, pgp_key.encrypt(b"")) == b""


@pytest.mark.parametrize(
    "head", [b"", b"id,name\n" * 5, "Änderung;Name\n".encode() * 3, b"\x85\x01\x0c\x03" + b"hsome text" * 4]
)
def test_other_files_do_not_look_encrypted(head):
    assert not looks_encrypted(head)


def test_many_files_from_several_threads(keyring, pgp_key):
    contents = [b"%d" % n * 1000 for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda content: read(keyring, pgp_key.encrypt(content)), contents)) == contents


def test_threads_may_race_to_use_a_key_for_the_first_time(keyring_with, pgp_key):
    message = pgp_key.encrypt(b"x")
    with ThreadPoolExecutor(8) as pool:
        for _ in range(25):
            with keyring_with() as keyring:
                assert list(pool.map(read, [keyring] * 8, [message] * 8)) == [b"x"] * 8


def test_an_unknown_signer_is_fine_unless_one_is_required(keyring, pgp_key, other_pgp_key):
    assert read(keyring, pgp_key.encrypt(CSV, signer=other_pgp_key)) == CSV


def test_a_required_signer(keyring_with, pgp_key, other_pgp_key):
    with keyring_with(signer=other_pgp_key) as keyring:
        assert read(keyring, pgp_key.encrypt(b"x", signer=other_pgp_key)) == b"x"
        with pytest.raises(DataError, match=f"is not signed.*{other_pgp_key.fingerprint}"):
            read(keyring, pgp_key.encrypt(b"x"))
        with pytest.raises(DataError, match="signed by another key"):
            read(keyring, pgp_key.encrypt(b"x", signer=pgp_key))
    with keyring_with(signer=pgp_key) as keyring:
        with pytest.raises(DataError, match="signed by another key"):
            read(keyring, pgp_key.encrypt(b"x", signer=other_pgp_key))
        assert read(keyring, pgp_key.encrypt(b"x", "-u", pgp_key.fingerprint, signer=other_pgp_key)) == b"x"


def test_a_file_that_is_not_encrypted(keyring, pgp_key, partner):
    stored = partner.gpg("--store", stdin=CSV)
    signed = partner.gpg("--sign", "--local-user", pgp_key.fingerprint, stdin=CSV)
    for content in (CSV, b"", stored, signed):
        with pytest.raises(DataError, match="decrypt: this file is not encrypted"):
            read(keyring, content)


def test_a_file_for_another_key(keyring, pgp_key, other_pgp_key):
    with pytest.raises(DataError, match=f"encrypted to another key.*{pgp_key.fingerprint}"):
        read(keyring, other_pgp_key.encrypt(CSV))


def test_a_file_encrypted_with_a_passphrase(keyring, partner):
    message = partner.gpg("--symmetric", stdin=b"x")
    assert looks_encrypted(message)
    with pytest.raises(DataError, match="with a passphrase instead of a key"):
        read(keyring, message)


@pytest.mark.parametrize("options", [(), RAW, ("--armor",)])
def test_a_damaged_file(keyring, pgp_key, options):
    message = pgp_key.encrypt(CSV, *options)
    half = len(message) // 2
    for damaged in (message[:half], message[:-50], message[:100], flipped(message, half), flipped(message, 100)):
        with pytest.raises(DataError, match="damaged"):
            read(keyring, damaged)


@pytest.mark.parametrize("options", [(), RAW, ("--armor",)])
def test_a_second_message_is_never_dropped_silently(keyring, pgp_key, partner, options):
    first = pgp_key.encrypt(b"one\n", *options)
    stored = partner.gpg(*options, "--store", stdin=b"two\n")
    for joined in (first + pgp_key.encrypt(b"two\n", *options), first + stored, stored + first):
        with pytest.raises(DataError, match=r"several PGP messages|damaged|not encrypted"):
            read(keyring, joined)


def test_leaving_early_still_gets_the_verdict(keyring, pgp_key):
    with pytest.raises(DataError, match="damaged"), keyring.decrypt(io.BytesIO(pgp_key.encrypt(CSV, *RAW)[:-9])) as f:
        assert f.read(2) == b"id"


def test_the_verdict_replaces_a_parsers_complaint_only_for_a_damaged_file(keyring, pgp_key):
    message = pgp_key.encrypt(CSV, *RAW)
    with pytest.raises(DataError, match="damaged") as caught, keyring.decrypt(io.BytesIO(flipped(message, 5000))):
        raise ValueError("quotes a customer")
    assert caught.value.__suppress_context__
    with pytest.raises(ValueError, match="a parser"), keyring.decrypt(io.BytesIO(message)):
        raise ValueError("a parser")


def test_a_failed_download_is_not_taken_for_damage(keyring, pgp_key):
    class Stalling(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise TransientError("the server stalled")
            return super().read(size)

    with pytest.raises(TransientError, match="stalled"), keyring.decrypt(Stalling(pgp_key.encrypt(CSV, *RAW))) as plain:
        plain.read()


def test_no_mdc_is_refused_unless_allowed(keyring_with, pgp_key):
    message = pgp_key.encrypt(CSV, "--rfc2440", "--cipher-algo", "AES")
    with keyring_with() as keyring, pytest.raises(DataError, match=r"no integrity check \(MDC\)"):
        read(keyring, message)
    with keyring_with(allow_no_mdc=True) as keyring:
        assert read(keyring, message) == CSV
        assert "allow_no_mdc" in keyring.warnings[0]
        for damaged in (flipped(pgp_key.encrypt(CSV, *RAW), 5000), message[:-500]):
            with pytest.raises(DataError, match="damaged"):
                read(keyring, damaged)


def test_old_and_new_keys_both_decrypt(keyring_with, pgp_key, other_pgp_key):
    with keyring_with(pgp_key.private + other_pgp_key.private) as keyring:
        for key in (pgp_key, other_pgp_key):
            with keyring.decrypt(io.BytesIO(key.encrypt(b"x"))) as plain:
                assert (plain.read(), plain.key) == (b"x", key.fingerprint)


def test_an_expired_key_still_decrypts_and_warns(keyring_with, partner):
    then = ("--faked-system-time", "20200101T000000!")
    partner.gpg(*then, "--quick-generate-key", "Expired", "future-default", "default", "10d")
    message = partner.gpg(*then, "--recipient", "Expired", "--encrypt", stdin=b"x")
    with keyring_with(partner.gpg("--armor", "--export-secret-keys", "Expired").decode()) as keyring:
        assert read(keyring, message) == b"x"
        assert "expired on 2020-01-11" in keyring.warnings[0]


@pytest.mark.parametrize(("passphrase", "message"), [("hunter2", "is wrong"), (None, "needs a passphrase")])
def test_a_wrong_or_missing_passphrase(keyring_with, pgp_key, passphrase, message):
    with keyring_with(passphrase=passphrase) as keyring:
        with pytest.raises(ConfigError, match=message):
            read(keyring, pgp_key.encrypt(b"x"))
        with pytest.raises(ConfigError, match=message):
            keyring.check_passphrase()


def test_unusable_settings(keyring_with, pgp_key, tmp_path):
    for keyring, message in [
        (lambda: keyring_with(passphrase=""), "PASSPHRASE is not set"),
        (lambda: keyring_with(pgp_key.public), "holds a public key"),
        (lambda: keyring_with("hello"), "holds no PGP key"),
        (lambda: open_keyring(Decryption(key_file=tmp_path / "absent.asc"), None), "absent.asc: No such file"),
    ]:
        with pytest.raises(ConfigError, match=message), keyring():
            pass
