"""Spares a reused Python worker the chores that PySpark repeats around every task."""

import gc
import sys
import zipimport

_frozen_with: set[int] = set()
"""How many modules were loaded at each freeze."""


def prepare_for_next_task() -> None:
    # Each task begins by invalidating the import caches, at which every importer for a package in
    # PySpark's zip file reads the whole directory again. Python makes them anew when it needs one.
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimport.zipimporter):
            del sys.path_importer_cache[path]
    # Each task ends with a full collection, which would walk all of pandas. A task may load more
    # modules, so we freeze again whenever their number has changed.
    if (modules := len(sys.modules)) not in _frozen_with:
        _frozen_with.add(modules)
        gc.freeze()
