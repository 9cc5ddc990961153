"""The controller: decisions about brokers, topics and leaders.

Each decision is a plain function from the image and a request to records and a reply, and changes
nothing itself. `controller.py` runs them, and `service.py` lists them. Ids such as E3 name the
rules in docs/replication.md.
"""
