"""Where credit is added up: per group within one tree, then per row over all trees.

An account is one output of one player, or of one pair of players. A tree touches few of them.
"""

from typing import NamedTuple

import numpy as np

from whybox.trees.jit import helper, inlined, kernel, unsigned

ROWS_WRITTEN = 16  # together; few, because the ledger's layout and the result's cross


class Ledger(NamedTuple):
    totals: np.ndarray  # (accounts, rows); only the used ones are filled
    used: np.ndarray  # per account: whether any tree touched it
    pages: np.ndarray  # (pages, groups): the current tree's credit
    page_of: np.ndarray  # per account; -1 if the current tree has not touched it
    account_of: np.ndarray  # per page
    open_pages: np.ndarray  # one number

    @classmethod
    def empty(cls, accounts: int, rows: int) -> "Ledger":
        return cls(
            totals=np.empty((accounts, rows)),
            used=np.zeros(accounts, dtype=np.bool_),
            pages=np.empty((accounts, rows)),
            page_of=np.full(accounts, -1, dtype=np.int64),
            account_of=np.empty(accounts, dtype=np.int64),
            open_pages=np.zeros(1, dtype=np.int64),
        )


@inlined
def pair_number(first: int, second: int) -> int:
    """The place in a lower triangle, row by row, its diagonal included."""
    high = max(first, second)
    return high * (high + 1) // 2 + min(first, second)


@inlined
def page(ledger: Ledger, account: int, groups: int) -> int:
    """The number of the account's page, which is cleared when the current tree first asks for it."""
    if ledger.page_of[unsigned(account)] < 0:
        number = ledger.open_pages[0]
        ledger.page_of[account], ledger.account_of[number] = number, account
        ledger.pages[number][:groups] = 0.0
        ledger.open_pages[0] += 1
    return unsigned(ledger.page_of[unsigned(account)])


@helper
def post(ledger: Ledger, group_of_row: np.ndarray) -> None:
    """Add the current tree's credit to each row's totals, and clear the pages."""
    for number in range(ledger.open_pages[0]):
        account = ledger.account_of[number]
        if not ledger.used[account]:
            ledger.totals[account][:] = 0.0
        add_picked(ledger.totals[account], ledger.pages[number], group_of_row, 1.0)
        ledger.page_of[account], ledger.used[account] = -1, True
    ledger.open_pages[0] = 0


@inlined
def add_picked(target: np.ndarray, source: np.ndarray, picks: np.ndarray, factor: float) -> None:
    for position in range(len(picks)):
        target[position] += factor * source[picks[position]]


@kernel
def write_pairs(ledger: Ledger, features: np.ndarray, divisor: float, out: np.ndarray) -> None:
    """Fill (rows, features, features, outputs). A player's own account holds its whole SHAP value until here."""
    outputs, scale = out.shape[3], 1 / divisor
    for start in range(0, len(out), ROWS_WRITTEN):
        end = min(start + ROWS_WRITTEN, len(out))
        for account in range(len(features) * outputs):
            first, output = divmod(account, outputs)
            if not ledger.used[pair_number(first, first) * outputs + output]:
                continue
            own = ledger.totals[pair_number(first, first) * outputs + output][start:end]
            cells = out[start:end, features[first], :, output]
            for second in range(len(features)):
                pair = unsigned(pair_number(first, second) * outputs + output)
                if second != first and ledger.used[pair]:
                    credit, other = ledger.totals[pair][start:end], unsigned(features[second])
                    for row in range(len(credit)):
                        cells[row, other] = scale * credit[row]
                        own[row] -= credit[row]
            for row in range(len(own)):
                cells[row, features[first]] = scale * own[row]
