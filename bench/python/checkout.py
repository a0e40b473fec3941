"""Importing this lets the scripts here import fixtures/ and tools/ from the checkout."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
