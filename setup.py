"""Compiles the work done for each record where a C compiler exists; else it is plain Python."""

from Cython.Build import cythonize
from setuptools import setup

extensions = cythonize(
    ["src/floodmark/protocol/record_walk.py", "src/floodmark/protocol/record_pack.py"],
    build_dir="build/cython",
    # The .pxd files give the C types; the annotations are for mypy.
    compiler_directives={"language_level": 3, "annotation_typing": False},
)
for extension in extensions:
    extension.optional = True

setup(ext_modules=extensions)
