"""What is under test."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
BUILD = CHECKOUT / os.environ.get("TPUSLICE_BUILD", "build")
# Where `make test-all` installs tools/setup/conda-test.txt.
CONDA = CHECKOUT / os.environ.get("TPUSLICE_CONDA", "build/conda/test")
# Third-party schemas and traces. They are optional: a test that lacks them skips.
SHARED_DATA = Path(os.environ.get("TPUSLICE_DATA") or CHECKOUT.parent / "shared/data")
