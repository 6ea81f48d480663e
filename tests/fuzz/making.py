"""Random input, and damage to it."""

from datetime import UTC, datetime, timedelta

AWKWARD = [*"ab1 ,;|\t\"'\\\r\n<>&{}[]=é😎", "\r\n", '""', "\ufeff", "NA", "02134", "\u2028"]


def words(rng, pieces, most=8):
    return "".join(rng.choices(pieces, k=rng.randrange(most + 1)))


def moment(rng):
    return datetime(1900, 1, 1, tzinfo=UTC) + timedelta(microseconds=rng.randrange(200 * 365 * 86_400 * 10**6))


def damaged(rng, content, pieces=(b"\0", b"\xff", b"\xff" * 9, b"\x7f", b'"', b"\n", b"-1", b"1e999", b"\\ud800")):
    """With a few parts overwritten, removed, repeated or added."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(len(content) + 1)
        end = at + rng.choice((0, 1, 1, 1, 2, 8, 40))
        same_size = rng.randbytes(end - at) if isinstance(content, bytes) else content[:0]
        new = rng.choice((same_size, same_size, content[:0], content[at:end] * 3, rng.choice(pieces)))
        content = content[:at] + new + content[end:]
    return content
