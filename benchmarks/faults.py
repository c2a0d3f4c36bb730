"""The full matrix of faults: every signal at every step, 30 kills at random moments, outages, and a lost worker.

Usage: python benchmarks/faults.py [pytest options]    (needs the `test` extra; about 15 minutes on two cores)
"""

import os
import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    os.environ["WHYBOX_TEST_ALL_FAULTS"] = "1"
    sys.exit(pytest.main([str(Path(__file__).parents[1] / "tests/faults"), "-v", "-n", "2", *sys.argv[1:]]))
