"""The optimisation models: numbers in, plan out."""
