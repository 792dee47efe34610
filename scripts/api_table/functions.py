"""Turns each prototype into one row of the table."""

import re

from clang import cindex
from clang.cindex import TypeKind

from . import annotations, choices, matching
from .headers import Headers, TableError
from .types import Registry, block

MAX_PARAMS = 16  # API_MAX_PARAMS
MAX_GETTER_PARAMS = 7  # What src/preload/hook/getter.c forwards.
MEMORY_BY_LETTER = {"H": "HOST", "D": "DEVICE", "A": "ARRAY"}


def call_name(symbol: str) -> str:
    return re.sub(r"(_v\d+)?(_ptds|_ptsz)?$", "", symbol)


def render_meaning(name: str, category: str | None) -> list[str]:
    effect = matching.find(annotations.CATEGORY_EFFECTS, category or "")
    effect = effect or matching.find(annotations.EFFECTS, name)
    is_probe = effect == "NO_EFFECT" and matching.listed(annotations.MAY_FAIL, name)
    facts = {
        f".effect = API_{effect}": effect != "NO_EFFECT",
        ".blocks = true": matching.listed(annotations.BLOCKS, name),
        ".may_fail = true": is_probe or effect == "FINDS_FUNCTION",
    }
    return [fact for fact, holds in facts.items() if holds]


class Prototype:
    def __init__(self, cursor: cindex.Cursor, registry: Registry) -> None:
        self.symbol: str = cursor.spelling
        self.name = call_name(self.symbol)
        self.registry = registry
        self.params: list[cindex.Cursor] = list(cursor.get_arguments())

    def pointee(self, param: cindex.Cursor) -> cindex.Type | None:
        """What a parameter points to, if it may be read. A handle's typedef hides its star."""
        if param.type.kind != TypeKind.POINTER:
            return None
        pointee = param.type.get_pointee()
        listed = matching.listed(annotations.OPAQUE, f"{self.name}.{param.spelling}")
        return None if listed or self.registry.is_opaque(pointee) else pointee

    def place(self, *names: str, in_fields: bool = True) -> str | None:
        """Where a call holds a value: in a parameter, behind one, or in a structure's field."""
        for index, param in enumerate(self.params):
            pointee = self.pointee(param)
            if param.spelling in names and pointee is None:
                return f"ARG({index}, {param.type.get_size()})"
            if param.spelling in names and pointee is not None:
                return f"BEHIND({index}, 0, {pointee.get_size()})"
            if in_fields and pointee and pointee.get_canonical().kind == TypeKind.RECORD:
                for field in self.registry.fields(pointee):
                    if field.path in names:
                        return f"BEHIND({index}, {field.offset}, {field.size})"
        return None

    def length(self, where: str) -> str:
        length = matching.find(annotations.LENGTHS, where)
        if length is None:
            return ""
        if isinstance(length, int):
            return f", .extra_length = {length}"
        place = self.places(length.removesuffix("-1"))
        if place is None:
            raise TableError(f"{self.symbol} has no length parameter for {where}")
        return f", .length = {place}" + (", .extra_length = -1" if length.endswith("-1") else "")

    def render_param(self, param: cindex.Cursor) -> str:
        where = f"{self.name}.{param.spelling}"
        name = matching.find(annotations.RENAMED, param.spelling) or param.spelling
        pointee = self.pointee(param)
        if pointee is None:
            passing = "COPIED" if param.type.get_size() > 8 else "VALUE"
            return f"{passing}({name}, {self.registry.name(param.type, where)})"
        is_input = pointee.is_const_qualified() or matching.listed(annotations.INPUTS, where)
        length = self.length(where)
        if pointee.kind == TypeKind.CHAR_S:
            if not is_input and not length:
                raise TableError(f"{where} is a buffer: list it in LENGTHS or OPAQUE")
            type_name = "text"
        elif pointee.spelling == "const char *":
            type_name = "text_pointer"
        else:
            type_name = self.registry.name(pointee, where)
        return f"{'IN' if is_input else 'OUT'}({name}, {type_name}{length})"

    def render_nested(self) -> list[str]:
        rows = []
        for param in self.params:
            pointee = self.pointee(param)
            for owner, (pointer, length) in annotations.NESTED_ARRAYS.items():
                if pointee is not None and pointee.spelling.removeprefix("const ") == owner:
                    matching.used.add(owner)
                    fields = pointee.get_canonical().get_fields()
                    element = next(f for f in fields if f.spelling == pointer).type.get_pointee()
                    rows.append(
                        f"IN({pointer}, {self.registry.name(element, owner)}, "
                        f".address = {self.place(pointer)}, .length = {self.place(length)})"
                    )
        return rows

    def places(self, names: str) -> str | None:
        return self.place(*names.split(), in_fields=False)

    def render_chosen(self) -> list[str]:
        rows = []
        for index, param in enumerate(self.params):
            use = matching.find(choices.USES, f"{self.name}.{param.spelling}")
            if use is None:
                continue
            places = {
                "address": f"BEHIND({index}, 0, 8)" if use.length else f"ARG({index}, 8)",
                "selector": self.places(use.selector),
                "length": use.length and self.places(use.length),
                "capacity": use.capacity and self.places(use.capacity),
            }
            if None in places.values():
                raise TableError(f"{self.symbol} lacks a parameter of {use}")
            words = [param.spelling, choices.register(self.registry, use.choices)]
            words += [f".{key} = {place}" for key, place in places.items() if place]
            rows.append(f"{'OUT' if use.is_output else 'IN'}({', '.join(words)})")
        return rows

    def kernel_place(self) -> str | None:
        for param in self.params:
            if param.type.spelling in ("CUfunction", "CUkernel"):
                return self.place(param.spelling, in_fields=False)
        sets_node = re.fullmatch("cuGraph.*KernelNode(SetParams)?", self.name)
        return self.place("func", "function") if sets_node or "Launch" in self.name else None

    def render_kernel_params(self) -> list[str]:
        places = {"params": self.place("kernelParams"), "extra": self.place("extra")}
        return [f".kernel_{key} = {place}" for key, place in places.items() if place]

    def render_copy(self) -> list[str]:
        letters = re.search("([HDA])to([HDA])", self.name)
        sides = [MEMORY_BY_LETTER[x] for x in letters.groups()] if letters else ["UNIFIED"] * 2
        if self.name.startswith("cuMemcpyPeer"):
            sides = ["DEVICE"] * 2
        places = {
            "width": self.place("ByteCount", "WidthInBytes", "size", "sizes"),
            "height": self.place("Height"),
            "depth": self.place("Depth"),
            "batch": self.place("count", "numOps"),
            "source_type": self.place("srcMemoryType"),
            "target_type": self.place("dstMemoryType"),
            "source_host": self.place("srcHost"),
            "target_host": self.place("dstHost"),
            "source_device": self.place("srcDevice", "src"),
            "target_device": self.place("dstDevice", "dst"),
        }
        return [f".copy = COPY({sides[0]}, {sides[1]}"] + [
            f"    .{key} = {place}" for key, place in places.items() if place
        ]

    def render_fill(self) -> list[str]:
        bits = int(re.findall(r"\d+", self.name)[-1])
        height = self.place("Height")
        return [
            f".copy = COPY(NONE, DEVICE, .element_size = {bits // 8}",
            f"    .target_device = {self.place('dstDevice')}",
            f"    .width = {self.place('N', 'Width')}",
        ] + ([f"    .height = {height}"] if height else [])

    def render(self) -> str:
        category = matching.find(annotations.CATEGORIES, self.name)
        role = matching.find(annotations.ROLES, self.name)
        params = [self.render_param(param) for param in self.params] + self.render_nested()
        params += self.render_chosen()
        if len(params) > (MAX_GETTER_PARAMS if role == "GETTER" else MAX_PARAMS):
            raise TableError(f"{self.symbol} has too many parameters for the hook")
        lines = [block(f"PARAMS({len(self.params)}", params).replace("\n", "\n    ")]
        if not params:
            lines = ["NO_PARAMS"]
        lines += render_meaning(self.name, category)
        if self.symbol.endswith(("_ptds", "_ptsz")):
            lines.append(".per_thread_stream = true")
        if self.name != "cuKernelGetFunction" and (kernel := self.kernel_place()):
            lines.append(f".kernel = {kernel}")
            lines += self.render_kernel_params()
        enqueues = matching.listed(annotations.ENQUEUES, self.name)
        if enqueues and (stream := self.place("hStream", "stream")):
            lines.append(f".stream = {stream}")
        if category in ("copy", "memset"):
            lines += self.render_copy() if category == "copy" else self.render_fill()
            lines[-1] += ")"
        return block(f"FUNCTION({self.symbol}, {self.name}, {category}, {role}", lines)


def check_annotations_used() -> None:
    for title, table in {**vars(annotations), "USES": choices.USES}.items():
        if title.isupper() and title not in ("UNDECLARED", "DEVICE_FAULT_WORDING"):
            for pattern in table:
                if pattern not in matching.used:
                    raise TableError(f"{title} has {pattern}, which matches nothing in the headers")


def render_undeclared(symbol: str) -> str:
    name = call_name(symbol)
    lines = [".undeclared = true", *render_meaning(name, "other")]
    return block(f"FUNCTION({symbol}, {name}, other, PLAIN", lines)


def check_symbols_agree(rows: dict[str, str]) -> None:
    """Traces name calls without suffixes, so api_find_name() answers for every symbol of a name."""
    meanings: dict[str, list[str]] = {}
    for symbol, row in rows.items():
        meaning = re.findall(r"\.(?:effect|blocks|may_fail) = \w+", row)
        if meanings.setdefault(call_name(symbol), meaning) != meaning:
            raise TableError(f"{symbol} differs in meaning from another symbol of its name")


def render_device_faults(parsed: Headers) -> str:
    rows = []
    for error in parsed.typedefs["CUresult"].get_canonical().get_declaration().get_children():
        description = " ".join((error.raw_comment or "").replace("*", " ").split())
        is_described = re.search(annotations.DEVICE_FAULT_WORDING, description) is not None
        if matching.listed(annotations.DEVICE_FAULTS, error.spelling) != is_described:
            raise TableError(f"DEVICE_FAULTS and cuda.h disagree about {error.spelling}")
        if is_described:
            rows.append((error.enum_value, f"NAMED({error.spelling}, {error.enum_value})"))
    return block("ENUM(device_fault, 4", [row for _, row in sorted(rows)])


def render_all(parsed: Headers, registry: Registry) -> list[str]:
    """Rows are sorted by symbol, because api_find() bisects."""
    rows = {symbol: render_undeclared(symbol) for symbol in annotations.UNDECLARED}
    for symbol, cursor in parsed.functions.items():
        rows[symbol] = Prototype(cursor, registry).render()
    check_symbols_agree(rows)
    faults = render_device_faults(parsed)
    check_annotations_used()
    return [faults, *(rows[symbol] for symbol in sorted(rows))]
