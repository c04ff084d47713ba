"""Triton wants a compiler beside each driver, but its own for AMD does the work."""

from triton.backends.compiler import BaseBackend


class Compiler:
    @staticmethod
    def supports_target(target: object) -> bool:
        return False


BaseBackend.register(Compiler)
