def flows() -> None:
    pass
