"""Compiles the record walk where a C compiler exists; without one it runs as plain Python."""

from Cython.Build import cythonize
from setuptools import setup

extensions = cythonize(
    ["src/floodmark/protocol/record_walk.py"],
    build_dir="build/cython",
    # The .pxd file gives the C types; the annotations are for mypy.
    compiler_directives={"language_level": 3, "annotation_typing": False},
)
for extension in extensions:
    extension.optional = True

setup(ext_modules=extensions)
