"""The controller: decisions about brokers, topics and leaders.

Each decision is a plain function from the image and a request to records and a reply. It never
changes the image; a few also keep notes that end with the leadership, such as brokers' heartbeats.
`controller.py` runs them, and `service.py` lists them. Ids such as E3 name the rules in
docs/replication.md.
"""
