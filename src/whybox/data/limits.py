"""How much whybox takes on. Past these it refuses, before memory runs out."""

from whybox.core.errors import InputError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000
MAX_COLUMN_LEVELS = 100_000
MAX_CLASSES = 500
MAX_EXPECTATIONS = 2_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_UNPACKED_BYTES = 20_000_000_000  # of a tar archive, which is unpacked to a temporary file

MIN_TABLE_ROWS = 20
MIN_CLASS_ROWS = 3


def check_size(source: str, rows: int, columns: int) -> None:
    """Called as the rows arrive, so that the rest of a table that is too large is never read."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer columns.")
    if rows > MAX_ROWS:
        raise InputError(f"{source} has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of the rows.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{source} has more than {MAX_CELLS:,} cells, which is the limit. Use fewer rows or columns.")
