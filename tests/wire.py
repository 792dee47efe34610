"""Protobuf's wire format, written apart from the product's, to inspect and to forge traces."""

DEFLATE, ZSTD, CUTRACE = 50, 133, 10777


def varint(number):
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + varint(rest) if rest else bytes([low])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def packet(*parts):
    return field(1, b"".join(parts))


def header(version=1):
    return packet(field(CUTRACE, field(1, version)))


def take_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def fields(data):
    at = 0
    while at < len(data):
        tag, at = take_varint(data, at)
        value, at = (8, at) if tag & 7 == 1 else take_varint(data, at)
        if tag & 7 != 0:
            assert at + value <= len(data)
            value, at = data[at : at + value], at + value
        yield tag >> 3, value


def packets(data):
    found = list(fields(data))
    assert {number for number, _ in found} == {1}
    return [dict(fields(body)) for _, body in found]
