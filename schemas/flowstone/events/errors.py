"""Errors whose message is meant for the user: it names the input, the cause and the cure."""


class FlowstoneError(Exception):
    """The job failed. Commands print the message on one line and exit with 1."""


class InputError(FlowstoneError):
    """The user's input is at fault. Commands exit with 2."""


class OutageError(FlowstoneError):
    """The broker or the storage is broken. A worker stops with nothing acknowledged."""
