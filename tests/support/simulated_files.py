"""Looks into a simulated drive from outside the process that uses it."""

from floodmark.protocol.batch import split_batches


def files_under(drive, path):
    """Return the content of every file, by its path from there."""
    found = {}
    for name, entry in sorted(getattr(drive.find(path), "entries", {}).items()):
        if hasattr(entry, "entries"):
            inner = files_under(drive, f"{path}/{name}")
            found.update({f"{name}/{each}": content for each, content in inner.items()})
        else:
            found[name] = bytes(entry.data)
    return found


def log_bytes(drive, directory):
    files = files_under(drive, directory)
    return b"".join(content for name, content in files.items() if name.endswith(".log"))


def end_offset_on_disk(drive, directory):
    batches = split_batches(log_bytes(drive, directory))
    return max((header.end_offset for header, _ in batches), default=0)
