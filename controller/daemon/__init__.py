"""The controller as a service: it leads any number of workers, for as long as it runs."""
