"""The means to inject faults. Only the nodes of `up` and `Cluster` load them."""
