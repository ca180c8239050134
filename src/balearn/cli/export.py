"""`balearn export`: a saved model as ONNX."""

from argparse import Namespace

import balearn
from balearn.base.libraries import confined_libraries


@confined_libraries()
def export(options: Namespace) -> int:
    moved = {"trunk": options.trunk} if options.trunk else {}
    balearn.export(balearn.load(options.model, **moved), options.onnx)
    print(f"Wrote {options.onnx}. Its metadata has the class names, under `classes`.")
    return 0
