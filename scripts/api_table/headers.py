"""Reads prototypes, enums and numeric macros from the CUDA headers, through libclang."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from clang import cindex

# The interop headers need these few names from graphics headers that no toolkit ships.
GRAPHICS_HEADERS = {
    "GL/gl.h": "typedef unsigned GLuint, GLenum;",
    "EGL/egl.h": "typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR; typedef int EGLint;",
    "EGL/eglext.h": "",
}
SOURCE = """
typedef unsigned VdpDevice, VdpVideoSurface, VdpOutputSurface;
typedef int VdpGetProcAddress(VdpDevice, unsigned, void **);
#include <cuda.h>
#include <cudaEGL.h>
#include <cudaGL.h>
#include <cudaProfiler.h>
#include <cudaVDPAU.h>
"""


class TableError(Exception):
    """The headers and the annotations do not give a table."""


@dataclass
class Headers:
    functions: dict[str, cindex.Cursor] = field(default_factory=dict)
    typedefs: dict[str, cindex.Type] = field(default_factory=dict)
    macros: dict[str, int] = field(default_factory=dict)


def macro_number(cursor: cindex.Cursor) -> int | None:
    body = "".join(token.spelling for token in list(cursor.get_tokens())[1:])
    match = re.fullmatch(r"\(?(0x[0-9a-fA-F]+|[1-9]\d*|0)[uU]?\)?", body)
    return int(match[1], 0) if match else None


def parse(include: Path) -> Headers:
    stand_ins = [(f"/graphics/{name}", text) for name, text in GRAPHICS_HEADERS.items()]
    # This macro uncovers the legacy and per-thread prototypes that the public names hide.
    flags = ["-D__CUDA_API_VERSION_INTERNAL", "-I/graphics", f"-I{include}"]
    unit = cindex.Index.create().parse(
        "driver.c",
        flags,
        unsaved_files=[("driver.c", SOURCE), *stand_ins],
        options=cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )
    for diagnostic in unit.diagnostics:
        if diagnostic.severity >= cindex.Diagnostic.Error:
            raise TableError(f"cannot read the headers in {include}: {diagnostic.spelling}")

    parsed = Headers()
    for cursor in unit.cursor.get_children():
        name = cursor.spelling
        if cursor.kind == cindex.CursorKind.FUNCTION_DECL and re.match("cu[A-Z]", name):
            parsed.functions.setdefault(name, cursor)
        elif cursor.kind == cindex.CursorKind.TYPEDEF_DECL:
            parsed.typedefs[name] = cursor.type
        elif cursor.kind == cindex.CursorKind.MACRO_DEFINITION and name.startswith("CU"):
            number = macro_number(cursor)
            if number is not None:
                parsed.macros[name] = number
    return parsed
