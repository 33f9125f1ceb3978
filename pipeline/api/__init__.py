"""The Python API: a model, loaded on a device and ready to be called. Start at `net`."""
