"""`balearn suggest`: which images to label next."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import balearn
from balearn.base.hardware import usable_cores
from balearn.base.wording import counted, printable
from balearn.labelling.options import labelling_options
from balearn.settings.reading import apply_assignments


def checked_settings(options: Namespace) -> dict[str, Any]:
    """The `--set` flags, checked before torch takes its seconds to load."""
    given = apply_assignments({}, options.set)
    checked = labelling_options(given)
    from balearn.kernels.device import tune_process

    tune_process(checked.settings.threads if "threads" in checked.given else usable_cores())
    return given


def suggest(options: Namespace) -> int:
    settings = checked_settings(options)
    batch = balearn.suggest(options.images, options.labels, options.n, options.out, **settings)
    print(printable("\n".join(batch.notes)))
    page = Path(options.out).with_suffix(".html")
    print(
        f"Wrote {counted(len(batch.table), 'image')} to label in {options.out}. See them in {page}."
    )
    return 0
