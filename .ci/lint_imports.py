"""Run import-linter on the package as it is installed, with experiments/ inside mechinterp/.

In the checkout the two are siblings, and import-linter would not see the papers at all.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

checkout = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
with tempfile.TemporaryDirectory() as staged:
    shutil.copytree(checkout / "mechinterp", Path(staged, "mechinterp"))
    shutil.copytree(checkout / "experiments", Path(staged, "mechinterp", "experiments"))
    shutil.copy(checkout / "pyproject.toml", staged)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    status = subprocess.call(command, cwd=staged, env=os.environ | {"PYTHONPATH": staged})
sys.exit(status)
