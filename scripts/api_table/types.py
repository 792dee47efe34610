"""Turns C types into the table's types. A structure becomes a flat list of scalar fields."""

import re
from dataclasses import dataclass, replace

from clang import cindex
from clang.cindex import CursorKind, TypeKind

from . import annotations, matching
from .headers import Headers, TableError

UNSIGNED = {TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG, TypeKind.ULONGLONG}
SIGNED = {TypeKind.CHAR_S, TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONGLONG}
ADDRESS_LIKE = r"CUdeviceptr|CUmemGenericAllocationHandle|CUtexObject|CUsurfObject"
FILLER = r"_?(reserved|pad|internal_padding|oversize)\w*"


@dataclass(frozen=True)
class Field:
    path: str
    offset: int
    size: int
    type: str
    when: tuple[int, int] | None = None  # Present if the integer at this offset has this value.


def tag_of(c_type: cindex.Type) -> str:
    """The name that the headers' documentation gives a structure or an enum."""
    spelling = c_type.get_canonical().get_declaration().type.spelling
    return re.sub(r"^(struct|union|enum) |_(st|enum|union)$", "", spelling)


def enumerators(c_type: cindex.Type) -> dict[str, int]:
    declaration = c_type.get_canonical().get_declaration()
    return {child.spelling: child.enum_value for child in declaration.get_children()}


def is_union(c_type: cindex.Type) -> bool:
    return bool(c_type.get_canonical().get_declaration().kind == CursorKind.UNION_DECL)


def block(head: str, lines: list[str]) -> str:
    return head + "".join(f",\n    {line}" for line in lines) + ")"


class Registry:
    """Names each type, and renders it once, after the types that it uses."""

    def __init__(self, parsed: Headers) -> None:
        self.parsed = parsed
        self.rendered: dict[str, str] = {}

    def name(self, c_type: cindex.Type, where: str) -> str:
        """`where` is "call.parameter" or "structure.field", for the annotations."""
        canonical = c_type.get_canonical()
        bits = 8 * canonical.get_size()
        if canonical.kind == TypeKind.ENUM:
            return self.named_values("ENUM", tag_of(canonical), 32, enumerators(canonical))
        if canonical.kind == TypeKind.RECORD:
            return self.structure(canonical)
        if canonical.kind == TypeKind.FLOAT:
            return "f32"
        if canonical.kind == TypeKind.POINTER or re.search(ADDRESS_LIKE, c_type.spelling):
            return f"address{bits}"
        if source := matching.find(annotations.FLAGS, where):
            return self.flags(source, bits)
        if canonical.kind in UNSIGNED | SIGNED:
            return f"{'u' if canonical.kind in UNSIGNED else 'i'}{bits}"
        raise TableError(f"{where} has the type {c_type.spelling}: teach types.py about it")

    def flags(self, source: str, bits: int) -> str:
        if source in self.parsed.typedefs:
            values = enumerators(self.parsed.typedefs[source])
        else:
            values = {k: v for k, v in self.parsed.macros.items() if k.startswith(source)}
        if not values:
            raise TableError(f"the headers have no flags named {source}")
        values = {k: v for k, v in values.items() if not k.endswith("_MASK")}
        return self.named_values("FLAGS", f"{source.rstrip('_')}_{bits}", bits, values)

    def named_values(self, macro: str, name: str, bits: int, values: dict[str, int]) -> str:
        # Of two names for one value, headers list the current one first.
        first_names = {value: label for label, value in reversed(values.items())}
        lines = [f"NAMED({label}, {value})" for value, label in sorted(first_names.items())]
        self.rendered.setdefault(name, block(f"{macro}({name}, {bits // 8}", lines))
        return name

    def structure(self, c_type: cindex.Type) -> str:
        fields = self.fields(c_type)
        if len(fields) == 1 and fields[0].type.startswith("bytes"):
            return fields[0].type
        lines = [
            f'FIELD_IF("{f.path}", {f.offset}, {f.type}, {f.when[0]}, {f.when[1]})'
            if f.when
            else f'FIELD("{f.path}", {f.offset}, {f.type})'
            for f in fields
        ]
        name = tag_of(c_type)
        self.rendered.setdefault(name, block(f"STRUCT({name}, {c_type.get_size()}", lines))
        return name

    def is_opaque(self, c_type: cindex.Type) -> bool:
        canonical = c_type.get_canonical()
        if canonical.kind in (TypeKind.VOID, TypeKind.FUNCTIONPROTO):
            return True
        if canonical.kind != TypeKind.RECORD:
            return False
        return canonical.get_size() < 0 or not self.fields(canonical)

    def fields(self, record: cindex.Type) -> list[Field]:
        record = record.get_canonical()
        members = list(record.get_fields())
        if len(members) == 1 and members[0].type.kind == TypeKind.CONSTANTARRAY:
            array = members[0].type
            if array.element_type.get_size() == 1 and array.get_size() <= 64:
                name = f"bytes{array.get_size()}"
                self.rendered.setdefault(name, f"BYTES({name}, {array.get_size()})")
                return [Field("", 0, array.get_size(), name)]
        if is_union(record):
            return self.union_fields(record, record, 0)
        found = []
        for member in members:
            offset = member.get_field_offsetof() // 8
            if is_union(member.type):
                inner = self.union_fields(member.type, record, offset)
                found += [replace(f, path=joined(member.spelling, f.path)) for f in inner]
            else:
                found += self.member_fields(member, offset, tag_of(record))
        return found

    def union_fields(self, union: cindex.Type, holder: cindex.Type, offset: int) -> list[Field]:
        members = list(union.get_canonical().get_fields())
        owner = tag_of(holder)
        if len(members) == 1:
            return self.member_fields(members[0], offset, owner)
        if owner not in annotations.UNIONS:
            return []
        matching.used.add(owner)
        selector_name, endings = annotations.UNIONS[owner]
        selector = next(f for f in holder.get_fields() if f.spelling == selector_name)
        found = []
        for member in members:
            for ending in endings.get(member.spelling, "").split():
                values = [v for k, v in enumerators(selector.type).items() if k.endswith(ending)]
                if len(values) != 1:
                    raise TableError(f"{ending} selects {len(values)} values in {owner}")
                when = (selector.get_field_offsetof() // 8, values[0])
                found += [replace(f, when=when) for f in self.member_fields(member, offset, owner)]
        return found

    def member_fields(self, member: cindex.Cursor, offset: int, owner: str) -> list[Field]:
        if re.fullmatch(FILLER, member.spelling):
            return []
        return self.flatten(member.type, member.spelling, offset, f"{owner}.{member.spelling}")

    def flatten(self, c_type: cindex.Type, path: str, offset: int, where: str) -> list[Field]:
        canonical = c_type.get_canonical()
        if canonical.kind == TypeKind.CONSTANTARRAY:
            element = canonical.element_type
            return [
                field
                for i in range(canonical.element_count)
                for field in self.flatten(
                    element, f"{path}[{i}]", offset + i * element.get_size(), where
                )
            ]
        if canonical.kind != TypeKind.RECORD:
            return [Field(path, offset, canonical.get_size(), self.name(c_type, where))]
        return [
            replace(
                f,
                path=joined(path, f.path),
                offset=offset + f.offset,
                when=f.when and (offset + f.when[0], f.when[1]),
            )
            for f in self.fields(canonical)
        ]


def joined(outer: str, inner: str) -> str:
    return ".".join(part for part in (outer, inner) if part)
