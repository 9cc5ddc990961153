"""Turns a .proto file into its descriptor, with protoc in a process of its own.

protoc is shown one folder, which holds that file alone. Imports come from descriptors, so no name
in a schema leads to a file.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)
from google.protobuf.text_format import Parse

from floodmark.schemas.schema import InvalidSchema

TIMEOUT = 10
FILE_NAME = "default"
_GOOGLE = {
    "protobuf": "any api descriptor duration empty field_mask source_context struct "
    "timestamp type wrappers",
    "type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
}
_DECIMAL = """package: "confluent.type" syntax: "proto3" message_type { name: "Decimal"
    field { name: "value" number: 1 type: TYPE_BYTES }
    field { name: "precision" number: 2 type: TYPE_UINT32 }
    field { name: "scale" number: 3 type: TYPE_INT32 } }"""
_META = """package: "confluent" syntax: "proto3" dependency: "google/protobuf/descriptor.proto"
    message_type { name: "Meta" field { name: "doc" number: 1 type: TYPE_STRING }
    field { name: "params" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE
        type_name: ".confluent.Meta.ParamsEntry" }
    field { name: "tags" number: 3 label: LABEL_REPEATED type: TYPE_STRING }
    nested_type { name: "ParamsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING }
        field { name: "value" number: 2 type: TYPE_STRING } } }"""
_META_NUMBER = 1088
_DESCRIBED = {
    "file": "File",
    "message": "Message",
    "field": "Field",
    "enum": "Enum",
    "enum_value": "EnumValue",
}


@cache
def built_in_files() -> dict[str, FileDescriptorProto]:
    """Return those that a schema may import without a reference, as in Confluent's registry."""
    files = {}
    for package, names in _GOOGLE.items():
        for name in names.split():
            serialized = import_module(f"google.{package}.{name}_pb2").DESCRIPTOR.serialized_pb
            files[f"google/{package}/{name}.proto"] = FileDescriptorProto.FromString(serialized)
    for name, text in (("confluent/type/decimal.proto", _DECIMAL), ("confluent/meta.proto", _META)):
        files[name] = Parse(text, FileDescriptorProto(name=name))
    for name, options in _DESCRIBED.items():
        files["confluent/meta.proto"].extension.add(
            name=f"{name}_meta",
            number=_META_NUMBER,
            label=FieldDescriptorProto.LABEL_OPTIONAL,
            type=FieldDescriptorProto.TYPE_MESSAGE,
            type_name=".confluent.Meta",
            extendee=f".google.protobuf.{options}Options",
        )
    return files


def compile_file(text: str, importable: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    if find_spec("grpc_tools") is None:
        raise InvalidSchema("Protobuf needs its compiler here: pip install grpcio-tools")
    with tempfile.TemporaryDirectory(prefix="floodmark-") as name:
        folder = Path(name)
        (folder / "source").mkdir()
        (folder / "source" / FILE_NAME).write_text(text, "utf-8", "replace")
        (folder / "imports").write_bytes(FileDescriptorSet(file=importable).SerializeToString())
        start = "import sys, grpc_tools.protoc as protoc; sys.exit(protoc.main(sys.argv))"
        options = ("-Isource", "--descriptor_set_in=imports", "--descriptor_set_out=compiled")
        command = [sys.executable, "-P", "-c", start, *options, "--retain_options", FILE_NAME]
        try:
            # On an executor, the library may have come with the job.
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, timeout=TIMEOUT
            )
        except subprocess.TimeoutExpired:
            raise InvalidSchema(f"the schema takes over {TIMEOUT} s to compile") from None
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines() or ["protoc failed"]
            located = [
                each
                for each in lines
                if re.match(rf"(source/)?{FILE_NAME}:\d", each) and "warning" not in each
            ]
            raise InvalidSchema(
                re.sub(
                    rf"^(?:source/)?{FILE_NAME}:(\d+):\d+", r"line \1", (located or lines[-1:])[0]
                )
            )
        return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
