"""What the subject has used of its time and memory. The child that runs it writes, and the parent reads."""

import mmap
import struct
import tempfile
import time
from typing import IO

import psutil

_LAYOUT = struct.Struct("dd")  # when its clock would have started, and the process's size then; zeros while it rests


def new_file() -> IO[bytes]:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.truncate(_LAYOUT.size)
    return file


class Meter:
    def __init__(self, descriptor: int) -> None:
        self.shared = mmap.mmap(descriptor, _LAYOUT.size)
        self.process = psutil.Process()
        self.spent = 0.0

    def set_working(self, working: bool) -> None:
        if working:
            self.shared[:] = _LAYOUT.pack(time.monotonic() - self.spent, self.process.memory_info().rss)
        else:
            self.spent = time.monotonic() - _LAYOUT.unpack(self.shared)[0]
            self.shared[:] = _LAYOUT.pack(0, 0)

    def usage(self, size: int) -> tuple[float, float]:
        """Seconds on this program, and bytes since it last began work, given the size that the process has now."""
        start, size_then = _LAYOUT.unpack(self.shared[:])
        return (time.monotonic() - start, size - size_then) if start and size_then else (0, 0)
