def move() -> None:
    pass
