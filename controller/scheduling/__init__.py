"""`flowshift experiment scheduling`: Demieagle's comparison of scheduling designs."""
