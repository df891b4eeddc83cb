def certificates() -> None:
    pass
