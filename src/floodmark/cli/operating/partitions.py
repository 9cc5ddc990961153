"""Partitions as a table, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from floodmark.cli.operating.shared import ids
from floodmark.cli.tables import print_table

if TYPE_CHECKING:
    from floodmark.admin.snapshot import PartitionState


def partition_json(state: "PartitionState") -> dict[str, object]:
    return asdict(state) | {"condition": state.condition}


def print_partitions(states: Sequence["PartitionState"]) -> None:
    rows = [
        (
            each.name,
            "none" if each.leader < 0 else each.leader,
            each.leader_epoch,
            ids(each.replicas),
            ids(each.isr),
            ids(each.elr),
            each.condition + (", moving" if each.adding or each.removing else ""),
        )
        for each in states
    ]
    print_table(("PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "ELR", "CONDITION"), rows)
