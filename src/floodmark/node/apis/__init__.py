"""A broker's requests, one a file, under their names in Kafka's protocol.

Each file says who may send its request (`authorize`), what the broker does (`handle`), and what
the reply is when either fails. `chain.py` joins the two, and `node/routes.py` lists the files.
ApiVersions and Probe are served before the broker is, so `listeners.py` and `broker.py` add them.
"""
