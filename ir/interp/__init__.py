"""The interpreter: it runs a module at any stage, by asking each op for its meaning."""

from ir.interp.interpreter import CapacityExceeded, Interpreter

__all__ = ["CapacityExceeded", "Interpreter"]
