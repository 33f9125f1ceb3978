"""Devices, builds and the run loop: the only stage that needs OpenCL."""
