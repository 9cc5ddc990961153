"""Everything that runs on Spark. The modules here are internal and may change."""

__all__: list[str] = []
