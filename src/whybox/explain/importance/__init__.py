"""What matters, and how sure that is."""

from whybox.explain.subject import Subject


class ImportanceMethods(Subject):
    """What matters, and how sure that is."""
