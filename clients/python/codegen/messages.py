"""Writes snapvm.v1: a dataclass for each message of the API, and a constant for each method.

protoc's own Python output is not used. It is tied to the releases of protobuf around protoc's, has
no types, and claims names in the process's one pool of descriptors.
"""

import keyword
import re
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from . import banner

_HEAD = '''"""The messages and methods of the gRPC API, as plain typed values.

A timestamp is a `datetime` in UTC, and a duration a `timedelta`. What may be unset is then None. An
enum's member equals its name, and one that this release does not know reads as UNSPECIFIED. Paths
and arguments are `str`, with bytes that are not UTF-8 kept as `os.fsdecode` keeps them.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum

from . import _method
'''

# Fields of type `bytes` that hold text, if not always UTF-8. An entry is part of the SDK's API.
_TEXT_FIELDS = {
    "BuildImageRequest.Start.arguments",
    "BuildImageRequest.Start.cache_key",
    "BuildImageRequest.Start.dockerfile",
    "CommandSpec.argv",
    "CommandSpec.directory",
    "CommandSpec.environment",
    "CommandSpec.session_environment",
    "CopyInRequest.Start.name_in_directory",
    "DiffDisksRequest.path",
    "DiskChange.path",
    "DiskFile.Attribute.name",
    "FileEvent.old_path",
    "FileEvent.path",
    "FileInfo.link_target",
    "FileInfo.name",
    "FileSignature.path",
    "GuestPath.path",
    "ImageConfig.directory",
    "ImageConfig.entrypoint",
    "ImageConfig.environment",
    "ImageConfig.healthcheck",
    "ImageConfig.ready_command",
    "ImageConfig.start_command",
    "ImageOptions.directory",
    "ImageOptions.environment",
    "ImageOptions.ready",
    "ImageOptions.start",
    "ListDiskFilesRequest.path",
    "ListPathChangesRequest.path",
    "MoveFileRequest.destination",
    "PathFilter.IgnoreFile.directory",
    "PathFilter.root",
    "PathFilter.tracked",
    "ReadDiskFileRequest.path",
    "ReplayRequest.ignore_paths",
    "RestoreFilesRequest.path",
    "Scope.program",
    "SessionSettings.environment",
    "SessionSettings.work_tree",
}
# A newer release's field may narrow a rule, so it must survive being read and set again.
_KEEPS_UNKNOWN_FIELDS = "snapvm/v1/policy.proto"

_WELL_KNOWN = {
    ".google.protobuf.Duration": "datetime.timedelta",
    ".google.protobuf.Timestamp": "datetime.datetime",
}
_SCALARS = {
    Field.TYPE_BOOL: "bool",
    Field.TYPE_BYTES: "bytes",
    Field.TYPE_DOUBLE: "float",
    Field.TYPE_FLOAT: "float",
    Field.TYPE_STRING: "str",
}
_ZEROS = {"bool": "False", "bytes": 'b""', "float": "0.0", "int": "0", "str": '""'}

# The numbers of descriptor.proto's fields, by which a comment's place is given.
_FILE_MESSAGES, _FILE_ENUMS, _FILE_SERVICES = 4, 5, 6
_MEMBERS, _NESTED_MESSAGES, _NESTED_ENUMS = 2, 3, 4

Place = tuple[int, ...]


def compile_protos(directory: Path) -> list[Any]:
    """The API's files with their comments, each after those that it imports."""
    protos = sorted(directory.glob("snapvm/v1/*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "descriptors"
        flags = [f"-I{directory}", f"-o{output}", "--include_imports", "--include_source_info"]
        subprocess.run(["protoc", *flags, *protos], check=True)
        return list(FileDescriptorSet.FromString(output.read_bytes()).file)


def descriptors(files: list[Any]) -> bytes:
    bare = FileDescriptorSet(file=files)
    for file in bare.file:
        file.ClearField("source_code_info")
    return bytes(bare.SerializeToString(deterministic=True))


def module(files: list[Any]) -> str:
    writers = [_Writer(file) for file in files if file.package == "snapvm.v1"]
    blocks = [block for writer in writers for block in writer.types()]
    blocks += [block for writer in writers for block in writer.services()]
    return banner("proto/snapvm/v1") + "\n\n".join([_HEAD, *blocks])


class _Writer:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._comments = {
            tuple(location.path): " ".join(location.leading_comments.split())
            for location in file.source_code_info.location
        }

    def types(self) -> Iterator[str]:
        for i, enum in enumerate(self._file.enum_type):
            yield self._enum(enum, (_FILE_ENUMS, i))
        for i, message in enumerate(self._file.message_type):
            yield self._message(message, message.name, (_FILE_MESSAGES, i))

    def services(self) -> Iterator[str]:
        for i, service in enumerate(self._file.service):
            body = [self._docstring((_FILE_SERVICES, i))]
            for j, method in enumerate(service.method):
                kind = "ServerStreamMethod" if method.server_streaming else "UnaryMethod"
                kind = "ClientStreamMethod" if method.client_streaming else kind
                types = f"{_class_name(method.input_type)}, {_class_name(method.output_type)}"
                line = f'{method.name} = _method.{kind}("{service.name}", "{method.name}", {types})'
                body.append(f"{line}\n{self._docstring((_FILE_SERVICES, i, _MEMBERS, j))}")
            yield _class(f"class {service.name}:", body)

    def _enum(self, enum: Any, place: Place) -> str:
        prefix = re.sub(r"(?<=.)([A-Z])", r"_\1", enum.name).upper() + "_"
        members = ""
        for i, value in enumerate(enum.value):
            name = value.name.removeprefix(prefix) if value.number else "UNSPECIFIED"
            members += f'{name} = "{name}"\n{self._docstring((*place, _MEMBERS, i))}'
        return _class(f"class {enum.name}(enum.StrEnum):", [self._docstring(place), members])

    def _message(self, message: Any, name: str, place: Place) -> str:
        body, maps = [self._docstring(place)], {}
        for i, enum in enumerate(message.enum_type):
            body.append(self._enum(enum, (*place, _NESTED_ENUMS, i)))
        for i, nested in enumerate(message.nested_type):
            nested_name = f"{name}.{nested.name}"
            if nested.options.map_entry:
                maps[nested_name] = ", ".join(_type(each, nested_name) for each in nested.field)
            else:
                body.append(self._message(nested, nested_name, (*place, _NESTED_MESSAGES, i)))
        fields = "".join(
            f"{_declaration(field, name, maps)}\n{self._docstring((*place, _MEMBERS, i))}"
            for i, field in enumerate(message.field)
        )
        if self._file.name == _KEEPS_UNKNOWN_FIELDS:
            fields += '_unknown: bytes = dataclasses.field(default=b"", repr=False)\n'
        head = f"@dataclasses.dataclass(frozen=True, kw_only=True)\nclass {message.name}:"
        return _class(head, [*body, fields])

    def _docstring(self, place: Place) -> str:
        text = self._comments.get(place, "").replace("\\", "\\\\")
        text = re.sub(r'"(?=$|")', r'\\"', text)
        return textwrap.fill(f'"""{text}"""', 88, break_on_hyphens=False) + "\n" if text else ""


def _class(head: str, body: list[str]) -> str:
    return f"{head}\n" + textwrap.indent("\n".join(filter(None, body)) or "pass\n", "    ")


def _class_name(type_name: str) -> str:
    if type_name.startswith(".snapvm.v1."):
        return type_name.removeprefix(".snapvm.v1.")
    if type_name not in _WELL_KNOWN:
        raise SystemExit(f"{__file__} and _codec.py must learn the type {type_name}")
    return _WELL_KNOWN[type_name]


def _type(field: Any, holder: str) -> str:
    if field.type_name:
        return _class_name(field.type_name)
    return "str" if f"{holder}.{field.name}" in _TEXT_FIELDS else _SCALARS.get(field.type, "int")


def _declaration(field: Any, holder: str, maps: dict[str, str]) -> str:
    name = field.name + "_" * keyword.iskeyword(field.name)
    kind = _type(field, holder)
    if kind in maps:
        return f"{name}: dict[{maps[kind]}] = dataclasses.field(default_factory=dict)"
    if field.label == Field.LABEL_REPEATED:
        return f"{name}: list[{kind}] = dataclasses.field(default_factory=list)"
    if field.type == Field.TYPE_MESSAGE or field.HasField("oneof_index"):
        return f"{name}: {kind} | None = None"
    if field.type == Field.TYPE_ENUM:
        return f"{name}: {kind} = dataclasses.field(default_factory=lambda: {kind}.UNSPECIFIED)"
    return f"{name}: {kind} = {_ZEROS[kind]}"
