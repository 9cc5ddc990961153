"""Compiles straight-line encoders and decoders from message classes, on first use.

One function per message and version, with nested structures inlined and neighbouring
fixed-size fields merged into one `struct` call, is several times faster than walking a schema.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, cast, get_args

from floodmark.protocol.schema import Api, Message, SharedArray, Wire
from floodmark.protocol.varint import read_unsigned, write_unsigned
from floodmark.runtime.world import FileRange, Part

Decoder = Callable[[memoryview, int], Any]
Encoder = Callable[[Any, bytearray], list[Part]]

MAX_STRING_BYTES = 32_767
MAX_ELEMENTS = 250_000
"""In all the arrays and tags of a request. One byte can stand for an object of a hundred."""
FIXED = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "int64": "q",
    "float64": "d",
    "uuid": "16s",
}
_UNLIKE: dict[object, str] = {(): "", None: " is not None"}
"""Quick tests for a value other than this default."""


class Field(NamedTuple):
    name: str
    wire: Wire
    default: object
    nested: type[Message] | None


@cache
def fields_of(message: type[Message]) -> list[Field]:
    defaults = message()
    fields = []
    for name, annotation in message.__annotations__.items():
        python_type, wire = get_args(annotation)
        nested = None
        if wire.kind.endswith("struct"):
            while not isinstance(python_type, type):
                python_type = get_args(python_type)[0]
            nested = python_type
        fields.append(Field(name, wire, getattr(defaults, name), nested))
    return fields


def _impossible(length: int) -> None:
    raise ValueError(f"a length of {length} is impossible here")


def _too_many() -> None:
    raise ValueError(f"it has over {MAX_ELEMENTS} elements")


def _read_length(buffer: memoryview, position: int, least: int) -> tuple[int, int]:
    if buffer[position] >= 128 and 0 < buffer[position + 1] < 128:
        length, position = (buffer[position + 1] << 7) + buffer[position] - 129, position + 2
    else:
        length, position = read_unsigned(buffer, position)
        length -= 1
    # Every element takes a byte, so this also refuses a huge array before it is allocated.
    if not least <= length <= len(buffer) - position:
        _impossible(length)
    return length, position


class _Compiler:
    def __init__(self, version: int, flexible: bool) -> None:
        self.version = version
        self.flexible = flexible
        self._lines: list[str] = []
        self._depth = 1
        self._count = 0
        self._scope: dict[str, Any] = {
            "read_unsigned": read_unsigned,
            "read_length": _read_length,
            "impossible": _impossible,
            "too_many": _too_many,
            "write_unsigned": write_unsigned,
            "unpack_from": struct.unpack_from,
            "pack": struct.pack,
            "FileRange": FileRange,
        }

    def emit(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.emit(opening)
        self._depth += 1
        yield
        self._depth -= 1

    def variable(self) -> str:
        self._count += 1
        return f"value_{self._count}"

    def constant(self, value: object) -> str:
        name = self.variable()
        self._scope[name] = value
        return name

    def nullable(self, field: Field) -> bool:
        return field.wire.null_since is not None and self.version >= field.wire.null_since

    def layout(self, message: type[Message]) -> tuple[list[tuple[bool, list[Field]]], list[Field]]:
        """Return the ordinary fields in runs of fixed size or not, and the tagged fields."""
        present = [
            field
            for field in fields_of(message)
            if field.wire.since <= self.version <= field.wire.until
        ]
        ordinary = [field for field in present if field.wire.tag is None]
        runs = groupby(ordinary, lambda field: field.wire.kind in FIXED)
        tagged = [field for field in present if field.wire.tag is not None]
        return [(fixed, list(run)) for fixed, run in runs], tagged

    def finish(self, name: str, parameters: str) -> Any:
        source = "\n".join([f"def run({parameters}):", *self._lines])
        exec(compile(source, f"<{name} v{self.version}>", "exec"), self._scope)
        return self._scope["run"]


class _DecoderCompiler(_Compiler):
    is_limited = False

    def spend(self, count: str) -> None:
        if self.is_limited:
            self.emit(f"if (allowance := allowance - {count}) < 0: too_many()")

    def message(self, message: type[Message]) -> str:
        """Emit the reading of a structure, and return the expression that builds it."""
        runs, tagged = self.layout(message)
        values: dict[str, str] = {}
        for fixed, run in runs:
            if fixed:
                names = self.fixed([field.wire.kind for field in run])
            else:
                names = [self.value(field, field.wire.kind, self.nullable(field)) for field in run]
            values.update(zip([field.name for field in run], names, strict=True))
        if self.flexible:
            values.update(self.tags(tagged))
        arguments = ", ".join(f"{name}={value}" for name, value in values.items())
        return f"{self.constant(message)}({arguments})"

    def fixed(self, kinds: list[str]) -> list[str]:
        packing = struct.Struct(">" + "".join(FIXED[kind] for kind in kinds))
        names = [self.variable() for _ in kinds]
        self.emit(
            f"{', '.join(names)}, = {self.constant(packing.unpack_from)}(buffer, position)",
            f"position += {packing.size}",
        )
        return names

    def unsigned(self) -> str:
        name = self.variable()
        self.emit(
            f"{name} = buffer[position]",
            f"if {name} < 128: position += 1",
            f"else: {name}, position = read_unsigned(buffer, position)",
        )
        return name

    def length(self, kind: str, nullable: bool) -> str:
        least = -1 if nullable else 0
        if not self.flexible:
            [length] = self.fixed(["int16" if kind == "string" else "int32"])
            self.emit(f"if not {least} <= {length} <= end - position: impossible({length})")
            return length
        # A short length that reaches too far is found at the end of the message.
        length = self.variable()
        self.emit(
            f"{length} = buffer[position] - 1",
            f"if {'' if nullable else '0 <= '}{length} < 127: position += 1",
            f"else: {length}, position = read_length(buffer, position, {least})",
        )
        return length

    def value(self, field: Field, kind: str, nullable: bool) -> str:
        if kind in FIXED:
            return self.fixed([kind])[0]
        name = self.variable()
        if kind == "struct":
            assert field.nested is not None
            present = f"{self.fixed(['int8'])[0]} >= 0" if nullable else "True"
            self.emit(f"{name} = None")
            with self.block(f"if {present}:"):
                self.emit(f"{name} = {self.message(field.nested)}")
            return name
        length = self.length(kind, nullable)
        if nullable:
            self.emit(f"if {length} < 0: {name} = None")
        with self.block("else:" if nullable else "if True:"):
            if kind.startswith("[]"):
                self.array(field, kind[2:], name, length)
            else:
                view = f"buffer[position:position + {length}]"
                convert = {"string": "str({}, 'utf-8', 'replace')", "bytes": "bytes({})"}
                self.emit(f"{name} = {convert.get(kind, '{}').format(view)}")
                self.emit(f"position += {length}")
                if kind == "string":
                    # Older versions could not pass it on. An invalid byte is replaced by three.
                    too_long = f"len({name}.encode()) > {MAX_STRING_BYTES}"
                    with self.block(f"if {length} > {MAX_STRING_BYTES // 3} and {too_long}:"):
                        self.emit("raise ValueError('a string is too long')")
        return name

    def array(self, field: Field, kind: str, name: str, length: str) -> None:
        self.spend(length)
        if kind in FIXED and kind != "uuid":
            self.emit(
                f"{name} = unpack_from(f'>{{{length}}}{FIXED[kind]}', buffer, position)",
                f"position += {length} * {struct.calcsize('>' + FIXED[kind])}",
            )
            return
        self.emit(f"{name} = []")
        with self.block(f"while {length}:"):
            self.emit(f"{length} -= 1")
            element = self.message(field.nested) if field.nested else self.value(field, kind, False)
            self.emit(f"{name}.append({element})")

    def tags(self, tagged: list[Field]) -> dict[str, str]:
        values = {field.name: self.variable() for field in tagged}
        for field in tagged:
            self.emit(f"{values[field.name]} = {field.default!r}")
        self.emit("if not buffer[position]: position += 1")
        with self.block("else:"):
            self.present_tags(tagged, values)
        return values

    def present_tags(self, tagged: list[Field], values: dict[str, str]) -> None:
        count = self.unsigned()
        self.spend(count)
        with self.block(f"while {count}:"):
            tag, size = self.unsigned(), self.unsigned()
            self.emit(f"{count} -= 1", f"{size} += position")
            for field in tagged:
                with self.block(f"if {tag} == {field.wire.tag}:"):
                    value = self.value(field, field.wire.kind, self.nullable(field))
                    self.emit(f"{values[field.name]} = {value}")
                    # Going back would let each of many tags have the whole message read again.
                    self.emit(f"if position > {size}: raise ValueError('a tag is too short')")
            self.emit(f"position = {size}")


class _EncoderCompiler(_Compiler):
    def message(self, message: type[Message], source: str) -> None:
        runs, tagged = self.layout(message)
        for fixed, run in runs:
            if fixed:
                self.fixed([(field.wire.kind, f"{source}.{field.name}") for field in run])
                continue
            for field in run:
                name = self.variable()
                self.emit(f"{name} = {source}.{field.name}")
                self.value(field, field.wire.kind, name, self.nullable(field))
        if self.flexible:
            self.tags(tagged, source)

    def fixed(self, values: list[tuple[str, str]]) -> None:
        packing = struct.Struct(">" + "".join(FIXED[kind] for kind, _ in values))
        arguments = ", ".join(expression for _, expression in values)
        self.emit(f"out += {self.constant(packing.pack)}({arguments})")

    def length(self, kind: str, expression: str) -> None:
        if not self.flexible:
            self.fixed([("int16" if kind == "string" else "int32", expression)])
            return
        if expression == "-1":
            self.emit("out.append(0)")
            return
        self.emit(
            f"size = {expression} + 1",
            "if size < 128: out.append(size)",
            "else: write_unsigned(out, size)",
        )

    def value(self, field: Field, kind: str, name: str, nullable: bool) -> None:
        if nullable:
            with self.block(f"if {name} is None:"):
                if kind == "struct":
                    self.emit("out.append(255)")
                else:
                    self.length(kind, "-1")
            with self.block("else:"):
                if kind == "struct":
                    self.emit("out.append(1)")
                self.value(field, kind, name, False)
        elif kind in FIXED:
            self.fixed([(kind, name)])
        elif kind == "struct":
            assert field.nested is not None
            self.message(field.nested, name)
        elif kind.startswith("[]"):
            (self.shared_array if field.wire.shared else self.array)(field, kind, name)
        else:
            if kind == "string":
                self.emit(f"{name} = {name}.encode()")
            self.length(kind, f"len({name})")
            if kind == "records":
                with self.block(f"if type({name}) is FileRange:"):
                    self.emit(f"parts += (out, {name})", "out = bytearray()")
                self.emit(f"else: out += {name}")
            else:
                self.emit(f"out += {name}")

    def array(self, field: Field, kind: str, name: str) -> None:
        self.length(kind, f"len({name})")
        element = self.variable()
        with self.block(f"for {element} in {name}:"):
            self.value(field, kind[2:], element, False)

    def shared_array(self, field: Field, kind: str, name: str) -> None:
        start, is_shared = self.variable(), f"type({name}) is {self.constant(SharedArray)}"
        encoded = f"{name}.encoded[{self.version}]"
        self.emit(f"if {is_shared} and {self.version} in {name}.encoded: out += {encoded}")
        with self.block("else:"):
            self.emit(f"{start} = len(out)")
            self.array(field, kind, name)
            self.emit(f"if {is_shared}: {encoded} = bytes(out[{start}:])")

    def tags(self, tagged: list[Field], source: str) -> None:
        self.emit("out.append(0)")
        if not tagged:
            return
        count_at, outer, name = self.variable(), self.variable(), self.variable()
        self.emit(f"{count_at} = -1")
        for field in sorted(tagged, key=lambda field: field.wire.tag or 0):
            unlike = _UNLIKE.get(field.default, f" != {field.default!r}")
            with self.block(f"if {source}.{field.name}{unlike}:"):
                self.emit(
                    f"{name} = {source}.{field.name}",
                    f"if {count_at} < 0: {count_at} = len(out) - 1",
                    f"{outer}, out = out, bytearray()",
                )
                self.value(field, field.wire.kind, name, self.nullable(field))
                self.emit(
                    f"{outer}[{count_at}] += 1",
                    f"{outer}.append({field.wire.tag})",
                    f"write_unsigned({outer}, len(out))",
                    f"{outer} += out",
                    f"out = {outer}",
                )


@cache
def decoder(api: Api[Any, Any], version: int, is_request: bool) -> Decoder:
    """Return `decode(buffer, position)`, which raises one of `MALFORMED` on bad input."""
    message = api.request if is_request else api.response
    compiler = _DecoderCompiler(version, version >= api.flexible_since)
    compiler.is_limited = is_request
    compiler.emit("end = len(buffer)", f"allowance = {MAX_ELEMENTS}")
    built = compiler.message(message)
    compiler.emit("if position > end: raise ValueError('the message is cut short')")
    compiler.emit(f"return {built}")
    return cast(Decoder, compiler.finish(f"decode {message.__name__}", "buffer, position"))


@cache
def encoder(api: Api[Any, Any], version: int, is_request: bool) -> Encoder:
    """Return `encode(message, out)`, which appends to `out` and returns all parts to send."""
    message = api.request if is_request else api.response
    compiler = _EncoderCompiler(version, version >= api.flexible_since)
    compiler.emit("parts = []")
    compiler.message(message, "message")
    compiler.emit("if out: parts.append(out)", "return parts")
    return cast(Encoder, compiler.finish(f"encode {message.__name__}", "message, out"))


MALFORMED = (ValueError, IndexError, struct.error)
