"""Makes core dumps as cudacoredump.h lays them out, around a kernel that nvcc compiled."""

import struct

import conda
from harness import output_of

SOURCE = """extern "C" __global__ void faulty_own(int *values)
{
    if (threadIdx.x == 37)
        values[1L << 36] = 1;
}
"""
FAULTY_LINE, BASE = 4, 0x7F0012340000
HEADER, SECTION = struct.Struct("<16sHHIQQQIHHHHHH"), struct.Struct("<IIQQQQIIQQ")
IMAGE, CALLERS, MULTIPROCESSORS, GRIDS, BLOCKS, WARPS, THREADS = 7, 8, 11, 12, 13, 14, 15


def relocated_kernel(folder, *flags):
    """Its image as if it were loaded at BASE, and the address of its faulty line."""
    source, cubin = folder / "kernel.cu", folder / "kernel.cubin"
    source.write_text(SOURCE)
    output_of(conda.nvcc(), "-arch=sm_90", "-cubin", "-lineinfo", "-o", cubin, source)
    rows = [line.split() for line in output_of("readelf", "-wL", cubin).splitlines()]
    offset = next(int(row[2], 0) for row in rows if row[:2] == ["kernel.cu", str(FAULTY_LINE)])
    output_of(conda.nvcc(), "-arch=sm_90", "-cubin", *flags, "-o", cubin, source)
    image = bytearray(cubin.read_bytes())
    header = HEADER.unpack_from(image)
    sections = [SECTION.unpack_from(image, header[6] + SECTION.size * i) for i in range(header[12])]
    symbols, relocations, function = 2, 4, 2
    for _, kind, _, _, start, size, _, target, _, each in sections:
        for at in range(start, start + size, each) if kind in (symbols, relocations) else ():
            if kind == relocations:
                place = sections[target][4] + struct.unpack_from("<Q", image, at)[0]
                struct.pack_into("<Q", image, place, BASE)
            elif image[at + 4] & 15 == function:
                struct.pack_into("<Q", image, at + 8, BASE)
    return bytes(image), BASE + offset


def core_of(image, address, exception, how="thread"):
    """`how` the fault is told: by a thread, a call's end, a caller, or the multiprocessor."""
    own, has_ended = (
        (1 << 40 if how == "caller" else address + 16 * (how == "call")),
        how == "multiprocessor",
    )
    threads = [(BASE, 36, 0), (own, 37, exception)]
    tables = [
        (IMAGE, 0, 0, [image]),
        (GRIDS, 0, 0, [struct.pack("<5Q64x", 9, 1, 2, BASE, 3)]),
        (MULTIPROCESSORS, 0, 0, [struct.pack("<4IQ", 0, 0, exception, 1, address)]),
        (BLOCKS, 3, 0, [struct.pack("<Q4I", 9, 3, 0, 0, 0)]),
        (WARPS, 4, 0, [struct.pack("<Q6I", own, 0, 3, 3, 0, 1, 0)]),
        (
            THREADS,
            5,
            0,
            [struct.pack("<2Q8I", pc, 0, 0, x, 0, 0, e, 0, 0, 0) for pc, x, e in threads],
        ),
        (CALLERS, 6, 1, [struct.pack("<2Q2I", 0, address + 16, 1, 0)]),
    ][: 3 if has_ended else None]
    body, headers = b"", bytes(SECTION.size)
    for kind, link, info, entries in tables:
        content, start = b"".join(entries), HEADER.size + len(body)
        each = 0 if kind == IMAGE else len(entries[0])
        headers += SECTION.pack(0, 1 << 31 | kind, 0, 0, start, len(content), link, info, 1, each)
        body += content + bytes(-len(content) % 8)
    core, cuda, start = 4, 190, HEADER.size + len(body)
    sizes = HEADER.size, 0, 0, SECTION.size, len(tables) + 1, 0
    return HEADER.pack(b"\x7fELF\2\1\1\x33", core, cuda, 1, 0, 0, start, 0, *sizes) + body + headers
