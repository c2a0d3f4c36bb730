"""How much whybox takes on. Past these it refuses, before memory runs out."""

from whybox.core.errors import InputError

MAX_COLUMNS = 10_000
MAX_SHEET_CELLS = 250_000_000
MAX_COLUMN_LEVELS = 100_000
MAX_CLASSES = 500
MAX_EXPECTATIONS = 2_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_UNPACKED_BYTES = 20_000_000_000  # of a tar archive, which is unpacked to a temporary file

# What a row takes at the peak of a run, with every copy that splitting and the model libraries make.
ROW_BYTES, CELL_BYTES = 600, 26

MIN_TABLE_ROWS = 20
MIN_CLASS_ROWS = 3


class OverBudget(InputError):
    """The rows do not fit in the memory budget."""

    columns = 0  # of the table


def rows_within(memory_gb: float, columns: int) -> int:
    return int(memory_gb * 1e9 / (ROW_BYTES + CELL_BYTES * columns))


def check_size(source: str, rows: int, columns: int, memory_gb: float = float("inf")) -> None:
    """Called as the rows arrive, so that the rest of a table that is too large is never held."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer columns.")
    if rows * (ROW_BYTES + CELL_BYTES * columns) > memory_gb * 1e9:
        error = OverBudget(
            f"{source} has more than the {rows_within(memory_gb, columns):,} rows that fit in {memory_gb:g} GB. "
            "Use a sample of its rows, or raise `memory_gb`."
        )
        error.columns = columns
        raise error
