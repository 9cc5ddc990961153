"""The metadata quorum: Raft as Kafka's KRaft has it, in which followers fetch from the leader.

Start with `state.py`, which makes the decisions, and `quorum.py`, which joins the parts. Ids such
as Q5 name the rules in docs/replication.md.
"""
