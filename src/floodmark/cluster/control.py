"""The words that a node process and its parent exchange, a line each, over a socket pair."""

READY = "ready"
BROKER_STOPPED = "broker-stopped"
FAILED = "failed: "

STOP_BROKER = "stop-broker"
STOP = "stop"
STOP_ALONE = "stop-alone"
"""Stop cleanly, without waiting for a controller: there is none to be had."""

DELAYS = "delays"
"""Followed by PORT=SECONDS for each link that is delayed or cut."""
DROP_ACKNOWLEDGEMENT = "drop-acknowledgement"
KEEP_ACKNOWLEDGEMENTS = "keep-acknowledgements"
DONE = "done"
"""The answer to each command that injects or undoes a fault."""
