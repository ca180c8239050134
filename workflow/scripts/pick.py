"""Check that a stage wrote a file, and say what it did write if not: pick.py STAMP FILE."""

import json
import sys
from pathlib import Path

stamp, wanted = map(Path, sys.argv[1:])
written = [Path(name) for name in json.loads(stamp.read_text())["files"]]
if wanted.name not in [path.name for path in written]:
    others = ", ".join(path.name for path in written if path.suffix == wanted.suffix)
    sys.exit(f"error: this study has no {wanted}. Its {stamp.stem} are: {others or 'none'}")
