"""Why one row got its prediction."""

from whybox.explain.subject import Subject


class LocalMethods(Subject):
    """Why one row got its prediction."""
