"""The errors that Lanewise raises, and how a bad value is shown in one."""

import reprlib

_SHORT = reprlib.Repr()
_SHORT.maxstring = 100  # Exporters name a node by its whole path.


class Error(Exception):
    """The base of every error that Lanewise raises."""


class ConfigurationError(Error, ValueError):
    """An argument is of no use to the operator that was given it."""


class SignatureError(ConfigurationError, TypeError):
    """An argument is missing, repeated or unknown, which Python calls a TypeError."""


class ModelError(Error):
    """A model is damaged or cannot be run."""


class DeviceError(Error):
    """A device or instruction set is missing."""


def shown(value: object) -> str:
    """`value` as a message quotes it: short, and with control characters escaped."""
    try:
        text = _SHORT.repr(value)
    except ValueError:
        return "a number too long to show"
    return "".join(c if c.isprintable() else " " for c in text)


def refusal(name: str, value: object, need: str) -> ConfigurationError:
    return ConfigurationError(f"{name} is {shown(value)}; it must be {need}")
