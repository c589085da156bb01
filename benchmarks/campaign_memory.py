"""Runs `fxlab check` with the given arguments, and prints the memory of all its processes over time.

python -m benchmarks.campaign_memory --budget 30m --jobs 1
"""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS, WINDOW_SECONDS = 2, 300


def megabytes(root):
    """Proportional set size, so that pages which forks share count once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total >> 20


def main():
    check = psutil.Popen([sys.executable, "-m", "fxlab.cli", "check", *sys.argv[1:]], stdin=subprocess.DEVNULL)
    start, peaks = time.monotonic(), {}
    while check.poll() is None:
        window = int(time.monotonic() - start) // WINDOW_SECONDS
        peaks[window] = max(peaks.get(window, 0), megabytes(check))
        time.sleep(SAMPLE_SECONDS)
    print(f"peak MB in each {WINDOW_SECONDS // 60} minutes:", *peaks.values())


if __name__ == "__main__":
    main()
