"""Everything that is raised on purpose, and the exit status the command line gives for it."""


class Error(Exception):
    """The base of every deliberate failure. Its text is complete: it names the cause and needs no traceback."""

    exit_status = 1


class ModelError(Error):
    """The model file or its weights are wrong."""


class InputError(Error):
    """An array or a photo handed to a model is wrong."""


class UsageError(Error):
    """An argument of a call or a command is wrong."""

    exit_status = 2


class DeviceError(Error):
    """The device or the machine is at fault."""

    exit_status = 3
