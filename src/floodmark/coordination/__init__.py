"""What the group and the transaction coordinator share: state kept in a partition's log."""
