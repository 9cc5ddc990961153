"""Quotas, and the quorum's voters."""

from floodmark.protocol.messages import (
    ADD_RAFT_VOTER,
    ALTER_CLIENT_QUOTAS,
    DESCRIBE_CLIENT_QUOTAS,
    REMOVE_RAFT_VOTER,
)
from tests.support.dialogues.dialogue import script
from tests.support.dialogues.replies import UNKNOWN_ID

EXACT, DEFAULT, ANY = 0, 1, 2
RATE = "producer_byte_rate"


@script(ALTER_CLIENT_QUOTAS, DESCRIBE_CLIENT_QUOTAS)
def quotas(talk):
    user, app = ("user", talk.name("user")), ("client-id", talk.name("app"))

    def alter(label, entity, *operations, **fields):
        ops = [
            {"key": key, "value": value or 0.0, "remove": value is None}
            for key, value in operations
        ]
        parts = [{"entity_type": kind, "entity_name": name} for kind, name in entity]
        talk.ask(label, ALTER_CLIENT_QUOTAS, entries=[{"entity": parts, "ops": ops}], **fields)

    def wanted(*components):
        return [
            {"entity_type": kind, "match": name, "match_type": how}
            for kind, name, how in components
        ]

    def describe(label, *components, **fields):
        def keep(reply):
            if reply.entries:
                reply.entries = sorted(
                    reply.entries, key=lambda each: sorted(str(one) for one in each.entity)
                )

        talk.ask(label, DESCRIBE_CLIENT_QUOTAS, keep=keep, components=wanted(*components), **fields)

    def until(count):
        talk.until(
            lambda reply: len(reply.entries) == count,
            DESCRIBE_CLIENT_QUOTAS,
            components=wanted((*user, EXACT)),
        )

    alter("only checked", [user], (RATE, 5.0), validate_only=True)
    alter("a user's", [user], (RATE, 1024.0), ("request_percentage", 12.5))
    alter("a user's client", [app, user], ("consumer_byte_rate", 2048.0))
    alter("a user's other clients", [user, ("client-id", None)], ("controller_mutation_rate", 1.5))
    until(3)
    describe("all of the user", (*user, EXACT))
    describe("the user alone", (*user, EXACT), strict=True)
    describe("the user's default", (*user, EXACT), ("client-id", None, DEFAULT))
    describe("any of its clients", (*user, EXACT), ("client-id", None, ANY))
    describe("a type twice", (*user, EXACT), (*user, EXACT))
    describe("an unknown type", ("group", "a", EXACT))
    alter("nobody", [], (RATE, 1.0))
    alter("an unknown type", [("group", "a")], (RATE, 1.0))
    alter("an unknown quota", [user], ("speed", 1.0))
    alter("negative", [user], (RATE, -1.0))
    alter("part of a byte", [user], (RATE, 1.5))
    alter("twice", [user], (RATE, 1.0), (RATE, 2.0))
    alter("remove", [user], (RATE, None), ("request_percentage", None))
    until(2)
    describe("after removing", (*user, EXACT), strict=True)


@script(ADD_RAFT_VOTER, REMOVE_RAFT_VOTER)
def voters(talk):
    voter = {"voter_id": 7, "voter_directory_id": UNKNOWN_ID}
    listeners = [{"name": "CONTROLLER", "host": "127.0.0.1", "port": 1}]
    talk.ask(
        "add to another cluster",
        ADD_RAFT_VOTER,
        cluster_id="other",
        timeout_ms=9000,
        listeners=listeners,
        **voter,
    )
    talk.ask("add without a listener", ADD_RAFT_VOTER, cluster_id=None, timeout_ms=9000, **voter)
    talk.ask("remove from another cluster", REMOVE_RAFT_VOTER, cluster_id="other", **voter)
