"""Short names for jobs and for what they store, fit for file names and transactional ids."""

import hashlib
import secrets

_DIGITS = 16


def new_id() -> str:
    return secrets.token_hex(_DIGITS // 2)


def short_hash(content: str | bytes) -> str:
    encoded = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(encoded).hexdigest()[:_DIGITS]
