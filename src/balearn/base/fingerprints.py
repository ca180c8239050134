"""Telling one version of a user's method from another, without importing it."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.util import find_spec, resolve_name
from pathlib import Path

from balearn.base.errors import InputError
from balearn.base.seeds import digest

Sources = dict[str, tuple[str, str]]  # module -> its file, and the hash of that file

_recorded: ContextVar[dict[str, Sources]] = ContextVar("recorded")


def source_hash(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:12]


def fingerprint(target: str, folder: Path) -> str | None:
    """Check that a user's method exists without importing it, which could load torch.

    Returns a hash of its module and of every module of the user's that this imports, so that an
    edit redoes its cells. An installed module has none: upgrades redo nothing.
    """
    seen = _recorded.get({})
    if target not in seen:
        seen[target] = _sources(target, folder)
    hashes = {module: content for module, (_, content) in seen[target].items()}
    if (own := hashes.pop(target.partition(":")[0], None)) is None:
        return None
    imported = {module: each for module, each in hashes.items() if each != source_hash(b"")}
    return digest([own, imported]) if imported else own


@contextmanager
def recording() -> Iterator[Mapping[str, Sources]]:
    """Yields the sources behind each target that is fingerprinted in the block, read once."""
    token = _recorded.set(seen := dict[str, Sources]())
    try:
        yield seen
    finally:
        _recorded.reset(token)


def _sources(target: str, folder: Path) -> Sources:
    module, attribute = target.split(":")
    roots = [folder, *filter(_holds_own_code, (Path(entry).absolute() for entry in sys.path))]
    if (file := _find(module, roots)) is None:
        package = module.partition(".")[0]
        if package not in sys.modules and find_spec(package) is None:
            raise InputError(f"cannot find the module of {target}: put {module}.py in {folder}")
        return {}
    if attribute.encode() not in (code := file.read_bytes()) and b"import *" not in code:
        raise InputError(f"{file} does not define {attribute!r}")
    found: Sources = {}
    wanted = [module]
    while wanted:
        if (name := wanted.pop()) and name not in found:
            parent = name.rpartition(".")[0]
            wanted.append(parent)  # importing a module runs its packages first
            if file := _find(name, roots):
                found[name] = str(file), source_hash(code := file.read_bytes())
                wanted += _imports(code, name if file.name == "__init__.py" else parent)
    return found


def _holds_own_code(root: Path) -> bool:
    """Not the standard library, and not a folder that packages are installed into."""
    if root.is_relative_to(sysconfig.get_path("stdlib")):
        return False
    return root.name not in ("site-packages", "dist-packages") and not any(root.glob("*.dist-info"))


def _find(module: str, roots: list[Path]) -> Path | None:
    parts = module.split(".")
    if parts[0] == "balearn" or not all(part.isidentifier() for part in parts):
        return None
    places = (root.joinpath(*parts) for root in roots)
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    return next((file for file in files if file.is_file()), None)


def _imports(code: bytes, package: str) -> Iterator[str]:
    """Whatever `code` may import, at any depth. Some of these names are not modules."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return  # the job that imports it says what is wrong
    for node in ast.walk(tree):
        with suppress(ImportError):  # a relative import that leaves its package
            match node:
                case ast.Import(names=names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module=module, names=names, level=level):
                    base = resolve_name("." * level + (module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in names)
                case ast.Call(func=called, args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(called).endswith(("import_module", "__import__")):
                        yield resolve_name(name, package)


def model_fingerprint(folder: Path) -> str:
    content = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors"):
            with path.open("rb") as file:
                content.update(hashlib.file_digest(file, "sha256").digest())
    return content.hexdigest()[:12]
