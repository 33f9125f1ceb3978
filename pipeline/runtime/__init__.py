"""Devices, builds and the run loop: the only stage that needs OpenCL."""

import os

# pyopencl reads this when it is imported. Its own caches fail the call when they are damaged; `cache` replaces them.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
