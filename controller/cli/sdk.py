"""`flowshift sdk`"""

from flowshift.controller import programs


def sdk() -> None:
    """Print the path of the SDK for your own functions.

    The folder holds the headers, libraries and pkg-config file with which you build a network
    function as a plugin.

    Example: export PKG_CONFIG_PATH=$(flowshift sdk)
    """
    print(programs.sdk())
