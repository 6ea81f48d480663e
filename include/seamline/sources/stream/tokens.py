"""The tokens that let senders post to a stream. The lake keeps only their hashes."""

import asyncio
import hashlib
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import TypeAdapter

from seamline.config.base import suggest
from seamline.errors import ConfigError
from seamline.stores import Entry, Store

TRUSTED_SECONDS = 1.0
"""How long a running server goes by what it last read."""
_UNKNOWN_SECONDS = 0.1
_FOLDER = "tokens"


@dataclass(frozen=True)
class Token:
    name: str
    stream: str
    created: datetime
    digest: str


_JSON = TypeAdapter(Token)


def _digest(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[Entry, Token] = {}

    def create(self, name: str, stream: str) -> str:
        """Make a token and return its secret, which nothing can show again."""
        secret = f"slt_{secrets.token_urlsafe(32)}"
        token = Token(name, stream, datetime.now(UTC).replace(microsecond=0), _digest(secret))
        try:
            self._store.write_bytes(f"{_FOLDER}/{name}.json", _JSON.dump_json(token), exclusive=True)
        except FileExistsError:
            raise ConfigError(f"there is already a token named `{name}`", "Choose another name.") from None
        self._store.sync()
        return secret

    def revoke(self, name: str) -> None:
        names = [token.name for token in self.read()]
        if name not in names:
            # The name is not quoted: it may be the secret itself.
            raise ConfigError("no token has that name", suggest(name, names) if names else "There are no tokens.")
        self._store.delete([f"{_FOLDER}/{name}.json"])

    def read(self) -> list[Token]:
        """The tokens, by name. Files that have not changed since the last call are not read again."""
        known = {}
        for entry in self._store.list(_FOLDER):
            if entry.path.endswith(".json"):
                with suppress(FileNotFoundError):  # It has just been revoked.
                    known[entry] = self._known.get(entry) or _JSON.validate_json(self._store.read_bytes(entry.path))
        self._known = known
        return sorted(known.values(), key=lambda token: token.name)


class TokenCache:
    """A running server's view of the tokens: it sees a new one at once, and a revoked one within TRUSTED_SECONDS."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._streams: dict[str, str] = {}
        self._read_at = float("-inf")
        self._reading = asyncio.Lock()

    async def stream_of(self, secret: str) -> str | None:
        digest, now = _digest(secret), time.monotonic()
        if digest not in self._streams:
            # However many wrong tokens come, they cost the lake only a few listings a second.
            await asyncio.sleep(max(0, self._read_at + _UNKNOWN_SECONDS - now))
            await self._read_since(now)
        elif self._read_at < now - TRUSTED_SECONDS:
            await self._read_since(now - TRUSTED_SECONDS)
        return self._streams.get(digest)

    async def _read_since(self, moment: float) -> None:
        async with self._reading:
            if self._read_at < moment:
                started = time.monotonic()
                tokens = await asyncio.to_thread(self._tokens.read)
                self._streams, self._read_at = {token.digest: token.stream for token in tokens}, started
