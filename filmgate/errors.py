"""Failures that are reported as a message, with no traceback."""


class Failure(Exception):
    """Work that could not be done, for a reason that the message states."""

    status = 1


class Refusal(Failure):
    """Bad config or data. Trying again will not help until the user changes something."""

    status = 2
