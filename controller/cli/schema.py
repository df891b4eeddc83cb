"""`flowshift schema`"""


def schema() -> None:
    """Print the JSON Schema."""
