"""Builds a worker that is specialised for a configuration's chains, and for this processor."""

from flowshift.controller.compiler.build import Compiled, compile_worker

__all__ = ["Compiled", "compile_worker"]
