"""Lets several jobs import their frameworks at once, and then have the GPU one at a time."""

import fcntl
import os


def take_turn():
    """It lasts until the process ends."""
    if "GPU_TURN_FILE" in os.environ:
        fcntl.flock(os.open(os.environ["GPU_TURN_FILE"], os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
