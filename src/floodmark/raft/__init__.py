"""The quorum that replicates the metadata log."""
