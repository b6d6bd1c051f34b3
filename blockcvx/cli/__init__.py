"""The `blockcvx` command. Each command is one module that imports the library only when it runs."""

from .app import main

__all__ = ["main"]
