"""Reduces a HIP object to what makes it the same result as another."""

import struct

STUBS = (b"__cxa_pure_virtual", b"__cxa_deleted_virtual")
SYMBOL_TABLES = (2, 11)
HASH_TABLES = (5, 0x6FFFFFF6)


def without_stub_order(host_object: bytes) -> tuple[bytes, list[bytes]]:
    """All its bytes but the symbol tables of its one code object, and the symbols in those.

    Under the new offload driver a precompiled header swaps two stubs, which have the same code.
    """
    start = host_object.index(b"\x7fELF", host_object.index(b"__CLANG_OFFLOAD_BUNDLE__"))
    code, rest, symbols = host_object[start:], bytearray(host_object), []
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<4xI16xQQI", code, table + 64 * n) for n in range(count)]
    for kind, offset, size, link in sections:
        blanked = [(offset, size)] if kind in SYMBOL_TABLES + HASH_TABLES else []
        if kind in SYMBOL_TABLES:
            _, names, names_size, _ = sections[link]
            blanked.append((names, names_size))
            for at, fields in struct.iter_unpack("<I20s", code[offset : offset + size]):
                name = code[names + at : code.index(0, names + at)]
                for stub in STUBS:
                    name = name.replace(stub, b"stub")
                symbols.append(name + fields)
        for first, length in blanked:
            rest[start + first : start + first + length] = bytes(length)
    return bytes(rest), sorted(symbols)
