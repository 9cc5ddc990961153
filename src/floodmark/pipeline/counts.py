"""What became of the rows that a run read."""

from dataclasses import astuple, dataclass
from operator import add


@dataclass(frozen=True, slots=True)
class Counts:
    read: int = 0
    written: int = 0
    rejected: int = 0
    tombstones: int = 0
    """Records without a value. They are no rows, so `read` leaves them out."""
    late: int = 0

    def set_aside(self) -> str:
        return (
            f"({self.rejected:,} rejected, {self.late:,} late)"
            if self.rejected or self.late
            else ""
        )

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(add, astuple(self), astuple(other)))
