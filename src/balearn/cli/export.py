"""`balearn export`: a saved model as ONNX."""

from argparse import Namespace

import balearn
from balearn.base.libraries import confine_libraries


def export(options: Namespace) -> int:
    confine_libraries()
    moved = {"trunk": options.trunk} if options.trunk else {}
    balearn.export(balearn.load(options.model, **moved), options.onnx)
    print(f"Wrote {options.onnx}. Its metadata has the class names, under `classes`.")
    return 0
