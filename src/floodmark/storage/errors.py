"""What reading a log can raise."""

from floodmark.errors import FloodmarkError


class CorruptLog(FloodmarkError):
    """Bytes that were once stored whole are not what was written."""

    def __init__(self, path: str, position: int, offset: int | None) -> None:
        where = "" if offset is None else f"offset {offset}, "
        super().__init__(f"{path} is corrupt at {where}byte {position}")
        self.path = path
