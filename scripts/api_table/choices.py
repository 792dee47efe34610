"""Pointers to void whose type depends on an enum beside them."""

from dataclasses import dataclass

from . import matching
from .headers import TableError
from .types import Registry, block, enumerators

SCALARS = {"u8", "u32", "u64", "i32", "f32", "address64", "text", "text_pointer"}


@dataclass(frozen=True)
class Use:
    choices: str
    selector: str
    is_output: bool = False
    length: str = ""  # Set if the pointers, the selectors and the capacities are arrays.
    capacity: str = ""  # In bytes.


# Keys are "call.parameter". Of several names, the call has one.
USES = {
    r"cuMemPoolGetAttribute\.value": Use("pool", "attr", is_output=True),
    r"cuMemPoolSetAttribute\.value": Use("pool", "attr"),
    r"cuMemRangeGetAttribute\.data": Use("range", "attribute", True, capacity="dataSize"),
    r"cuMemRangeGetAttributes\.data": Use(
        "range", "attributes", True, "numAttributes", "dataSizes"
    ),
    r"cuPointerGetAttribute\.data": Use("pointer", "attribute", is_output=True),
    r"cuPointerGetAttributes\.data": Use("pointer", "attributes", True, "numAttributes"),
    r"cuPointerSetAttribute\.value": Use("pointer", "attribute"),
    r"cuDeviceGetGraphMemAttribute\.value": Use("graph_memory", "attr", is_output=True),
    r"cuDeviceSetGraphMemAttribute\.value": Use("graph_memory", "attr"),
    # The driver writes to some of these, and the error log matters most after a failure.
    r".*\.(optionValues|jitOptionsValues)": Use(
        "jit", "options jitOptions", length="numOptions numJitOptions"
    ),
    r".*\.libraryOptionValues": Use("library", "libraryOptions", length="numLibraryOptions"),
    r"cuMem(Pool)?ExportToShareableHandle\.(shareableHandle|handle_out)": Use(
        "exported", "handleType", is_output=True
    ),
    r"cuMemImportFromShareableHandle\.osHandle|cuMemPoolImportFromShareableHandle\.handle": Use(
        "imported", "shHandleType handleType"
    ),
    r"cuMemGetHandleForAddressRange\.handle": Use("range_handle", "handleType", is_output=True),
    r"cuCoredumpGetAttribute(Global)?\.value": Use("coredump", "attrib", True, capacity="size"),
    r"cuCoredumpSetAttribute(Global)?\.value": Use("coredump", "attrib", capacity="size"),
}

# name -> (the enum, its values' endings -> what the pointer is). Other values are not read.
#   T      the pointer itself holds a T       *T     it points to one
#   T[]    to as many as the capacity holds   T[X]   to as many as the option that ends in X says
#   T|     a set of flags
CHOICES = {
    "pool": (
        "CUmemPool_attribute",
        {
            "REUSE_.*|LOCATION_ID|HW_DECOMPRESS_ENABLED": "*i32",
            "RELEASE_THRESHOLD|MEM_CURRENT|MEM_HIGH|MAX_POOL_SIZE": "*u64",
            "ALLOCATION_TYPE": "*CUmemAllocationType",
            "EXPORT_HANDLE_TYPES": "*CUmemAllocationHandleType|",
            "LOCATION_TYPE": "*CUmemLocationType",
        },
    ),
    "range": (
        "CUmem_range_attribute",
        {
            "READ_MOSTLY|LOCATION|LOCATION_ID": "*i32",
            "ACCESSED_BY": "i32[]",
            "LOCATION_TYPE": "*CUmemLocationType",
        },
    ),
    "pointer": (
        "CUpointer_attribute",
        {
            "CONTEXT|POINTER|ADDR|MEMPOOL_HANDLE": "*address64",
            "MEMORY_TYPE": "*CUmemorytype",
            "P2P_TOKENS": "*CUDA_POINTER_ATTRIBUTE_P2P_TOKENS",
            # The header gives no size for these, and clients use both one byte and four.
            "SYNC_MEMOPS|IS_.*|MAPPED": "*u8",
            "ID|SIZE": "*u64",
            "DEVICE_ORDINAL": "*i32",
            "ALLOWED_HANDLE_TYPES": "*CUmemAllocationHandleType|",
            "ACCESS_FLAGS": "*CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS",
        },
    ),
    "graph_memory": ("CUgraphMem_attribute", {"CURRENT|HIGH": "*u64"}),
    "jit": (
        "CUjit_option",
        {
            "WALL_TIME": "f32",
            "INFO_LOG_BUFFER": "text[INFO_LOG_BUFFER_SIZE_BYTES]",
            "ERROR_LOG_BUFFER": "text[ERROR_LOG_BUFFER_SIZE_BYTES]",
            "JIT_TARGET": "CUjit_target",
            "FALLBACK_STRATEGY": "CUjit_fallback",
            "CACHE_MODE": "CUjit_cacheMode",
            "GLOBAL_SYMBOL_NAMES": "text_pointer[GLOBAL_SYMBOL_COUNT]",
            "GLOBAL_SYMBOL_ADDRESSES": "address64[GLOBAL_SYMBOL_COUNT]",
            "REFERENCED_KERNEL_NAMES": "text_pointer[REFERENCED_KERNEL_COUNT]",
            "REFERENCED_VARIABLE_NAMES": "text_pointer[REFERENCED_VARIABLE_COUNT]",
            "MAX_REGISTERS|THREADS_PER_BLOCK|SIZE_BYTES|LEVEL|COUNT|PER_SM|COMPILE": "u32",
            "_INFO|VERBOSE|OPT|LTO|FTZ|DIV|SQRT|FMA|VARIABLES|CODE|VALUES": "i32",
        },
    ),
    "library": (
        "CUlibraryOption",
        {"DATA_TABLE": "*CUlibraryHostUniversalFunctionAndDataTable", "IS_PRESERVED": "u32"},
    ),
    "exported": (
        "CUmemAllocationHandleType",
        {"FILE_DESCRIPTOR": "*i32", "FABRIC": "*CUmemFabricHandle"},
    ),
    "imported": (
        "CUmemAllocationHandleType",
        {"FILE_DESCRIPTOR": "i32", "FABRIC": "*CUmemFabricHandle"},
    ),
    "range_handle": ("CUmemRangeHandleType", {"DMA_BUF_FD": "*i32"}),
    "coredump": (
        "CUcoredumpSettings",
        {
            "EXCEPTION|HOST|LIGHTWEIGHT|TRIGGER": "*u8",
            "FILE|PIPE": "text[]",
            "FLAGS": "*CUCoredumpGenerationFlags|",
        },
    ),
}


def type_name(registry: Registry, name: str) -> str:
    if name in SCALARS:
        return name
    if name.endswith("|"):
        return registry.flags(name[:-1], 32)
    return registry.name(registry.parsed.typedefs[name], name)


def render_choice(registry: Registry, label: str, form: str, values: dict[str, int]) -> str:
    element, bracket, counter = form.removesuffix("]").partition("[")
    how = "LIST" if bracket else ("ONE" if form.startswith("*") else "WORD")
    counters = [f", .counter = {v}" for k, v in values.items() if counter and k.endswith(counter)]
    name = type_name(registry, element.removeprefix("*"))
    return f"CHOICE({label}, {values[label]}, {how}, {name}{''.join(counters)})"


def register(registry: Registry, name: str) -> str:
    enum, forms = CHOICES[name]
    values = enumerators(registry.parsed.typedefs[enum])
    patterns = {f".*({endings})": form for endings, form in forms.items()}
    lines = [
        render_choice(registry, label, form, values)
        for label in values
        if (form := matching.find(patterns, label))
    ]
    if unused := set(patterns) - matching.used:
        raise TableError(f"{enum} has no value that matches {unused.pop()}")
    registry.rendered.setdefault(f"{name}_values", block(f"CHOICES({name}_values", lines))
    return f"{name}_values"
