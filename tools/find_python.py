"""Prints the Python that the Makefile should use: 3.12 or later if there is one, else 3.11.

JAX is faster from the release that needs 3.12.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"

for version in ("3.12", "3.13", "3.14", "3.11"):
    for python in (shutil.which(f"python{version}"), *PYENV.glob(f"{version}.*/bin/python")):
        # A pyenv shim is on the PATH even when it can't run.
        command = [str(python), "-c", "import ensurepip, sqlite3"]
        if python and subprocess.run(command, capture_output=True).returncode == 0:
            print(python)
            sys.exit()
print(sys.executable)
