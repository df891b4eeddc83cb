"""How the policies compare."""
