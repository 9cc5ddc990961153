"""Copies each partition from its leader to its followers, and decides what is committed.

Start with `replica.py` and `leadership.py`. A follower's side is in `fetcher.py`, and the leader's
answer to it in `fetch_operation.py`. Ids such as H2 name the rules in docs/replication.md.
"""
