"""The exception that the command line reports without a traceback."""


class TakeoverError(Exception):
    """An error that the user can fix. The message names the file or parameter, the value and the fix."""
