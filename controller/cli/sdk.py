"""`flowshift sdk`"""

from flowshift.controller import programs


def sdk() -> None:
    """Print the folder of the SDK for network functions, for PKG_CONFIG_PATH."""
    print(programs.sdk())
