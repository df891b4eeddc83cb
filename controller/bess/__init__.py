"""The worker as modules inside a `bessd`."""
