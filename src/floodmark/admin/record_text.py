"""Records as text and as JSON. Their bytes may be anything."""

from base64 import b64encode

from floodmark.client.fetching import ConsumerRecord


def as_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


def message_json(message: ConsumerRecord) -> dict[str, object]:
    """Bytes that are not UTF-8 become an object with the member `base64`."""
    return message._asdict() | {
        "key": _exactly(message.key),
        "value": _exactly(message.value),
        "headers": [[_exactly(name), _exactly(value)] for name, value in message.headers],
    }


def _exactly(data: bytes | None) -> object:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(data or b"").decode()}
