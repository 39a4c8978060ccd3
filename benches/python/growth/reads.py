"""Tells what a command reads from a store that is a folder, by the kernel's notices of opened files."""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..scale.report import require

# Equal notices in a row are merged, so those of closing are asked for too.
_CLOSED, _OPENED, _OVERFLOW = 0x10, 0x20, 0x4000
_NOTICE = struct.Struct("iIII")
_LIBC = ctypes.CDLL(None, use_errno=True)

# The key and the size of each object, once for each read.
Reads = list[tuple[str, int]]


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), f"inotify: {os.strerror(ctypes.get_errno())}")
    return result


class Folder:
    def __init__(self, root: Path, notices: int) -> None:
        self._root, self._notices = root, notices
        self._watched: dict[int, str] = {}

    def sizes(self) -> dict[str, int]:
        found, folders = {}, [str(self._root)]
        for folder in folders:
            watch = _checked(_LIBC.inotify_add_watch(self._notices, os.fsencode(folder), _OPENED | _CLOSED))
            self._watched[watch] = folder
            for entry in os.scandir(folder):
                if entry.is_dir():
                    folders.append(entry.path)
                else:
                    found[entry.path] = entry.stat().st_size
        return found

    def _opened(self) -> Iterator[str]:
        with suppress(BlockingIOError):
            while True:
                data, at = os.read(self._notices, 1 << 16), 0
                while at < len(data):
                    watch, what, _, length = _NOTICE.unpack_from(data, at)
                    at += _NOTICE.size + length
                    require(not what & _OVERFLOW, "the kernel dropped notices of reads")
                    if what & _OPENED:
                        yield os.path.join(
                            self._watched[watch], data[at - length : at].rstrip(b"\0").decode()
                        )

    @contextmanager
    def reading(self) -> Iterator[Reads]:
        """Filled on leaving, with the reads of objects that were there on entering."""
        reads: Reads = []
        sizes = self.sizes()
        yield reads
        reads += ((path, sizes[path]) for path in self._opened() if path in sizes)


@contextmanager
def watching(root: Path) -> Iterator[Folder]:
    notices = _checked(_LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
    try:
        yield Folder(root, notices)
    finally:
        os.close(notices)
