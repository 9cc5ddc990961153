"""Turn users' files into records: `listing` finds the files, and `records` reads them."""
