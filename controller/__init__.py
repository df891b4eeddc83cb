"""Configuration, policies, the control loop and the command line."""
