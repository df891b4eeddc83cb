def status() -> None:
    pass
def top() -> None:
    pass
