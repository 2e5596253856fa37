"""TFRecord framing with both checksums verified, which no library offers without TensorFlow.

A record is its length (8 bytes, little-endian), that length's masked CRC32C, the payload, and its CRC.
"""

import struct
from collections.abc import Iterable, Iterator

import google_crc32c

from data_prep.common import limits, locations
from data_prep.common.locations import Path
from data_prep.errors import InputError

_LENGTH = struct.Struct("<Q")
_CRC = struct.Struct("<I")
_HEADER_SIZE = _LENGTH.size + _CRC.size


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return _CRC.pack((((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def write(path: Path, payloads: Iterable[bytes]) -> None:
    with path.open("wb") as stream:
        for payload in payloads:
            length = _LENGTH.pack(len(payload))
            stream.write(length + _masked_crc(length) + payload + _masked_crc(payload))


def read(path: Path) -> Iterator[bytes]:
    def broken(problem: str) -> InputError:
        return InputError(f"{path}, byte {offset}: the shard is {problem}. Copy or prepare the set again.")

    offset = 0
    with locations.explained("read", path), path.open("rb") as stream:
        size = path.stat().length
        while offset < size:
            header = stream.read(_HEADER_SIZE)
            if len(header) < _HEADER_SIZE:
                raise broken("cut off")
            if _masked_crc(header[: _LENGTH.size]) != header[_LENGTH.size :]:
                raise broken("damaged (a record's length fails its checksum)")
            (length,) = _LENGTH.unpack_from(header)
            if length > limits.RECORD_BYTES:
                raise broken(
                    f"not one of ours: a record has {length:,} bytes, and the limit is {limits.RECORD_BYTES:,}"
                )
            end = offset + _HEADER_SIZE + length + _CRC.size
            if end > size:
                raise broken("cut off")
            payload = stream.read(length)
            if _masked_crc(payload) != stream.read(_CRC.size):
                raise broken("damaged (a record fails its checksum)")
            yield payload
            offset = end
