"""The network namespace in which Linux is a routed hop's control plane."""
