"""Commands: parse, call, print. Each imports its machinery only when it runs."""
