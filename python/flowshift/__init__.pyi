# The build writes __init__.py, v1/, bin/ and sdk/. The rest of the package is linked from here.
__version__: str
