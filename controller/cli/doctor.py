"""`flowshift doctor`"""


def doctor() -> None:
    """Check this host."""
