"""The package without Spark differs from the whole one only in its name and what it leaves out."""

import re
import tomllib

from tests.support.manual import ROOT

LEFT_OUT = {"boto3", "fastexcel", "grpcio-tools", "pandas", "pyarrow", "pyspark", "python-calamine"}


def test_the_light_package_is_the_whole_one_without_the_pipelines_libraries():
    whole, light = (
        tomllib.loads((each / "pyproject.toml").read_text()) for each in (ROOT, ROOT / "light")
    )
    kept = [
        each
        for each in whole["project"]["dependencies"]
        if re.match(r"[\w-]+", each)[0] not in LEFT_OUT
    ]
    assert light["project"]["dependencies"] == kept
    for key in ("version", "requires-python", "scripts", "entry-points"):
        assert light["project"][key] == whole["project"][key]
    assert light["build-system"] == whole["build-system"]
    assert light["tool"]["setuptools"] == whole["tool"]["setuptools"]
