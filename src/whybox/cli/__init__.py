"""Commands and terminal output."""

from whybox.cli.entry import main

__all__ = ["main"]
