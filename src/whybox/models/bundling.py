"""Taking a copy of a user's estimator: its module, and the local modules that this one imports.

Candidates are fitted from the copy, so the code that is stored is the code that ran.
"""

import ast
import hashlib
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distribution, packages_distributions
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from whybox.core.errors import InputError
from whybox.core.stored import stored
from whybox.models.portable import install_bundle

_PACKAGE = "__whybox_bundle__"  # stands for the package's name, which depends on the sources


@stored("bundle")
@dataclass(frozen=True)
class Bundle:
    """Modules whose imports of each other have been redirected into `package`."""

    package: str
    sources: dict[str, str]  # by path within the package
    libraries: tuple[str, ...]  # the installed top-level modules that they import

    def __repr__(self) -> str:
        return f"<Bundle {self.package}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An estimator that follows its bundle in a pickle can then be read in any process."""
        vars(self).update(state)
        install_bundle(self.package, self.sources)

    def load(self, module: str) -> ModuleType:
        install_bundle(self.package, self.sources)
        return import_module(f"{self.package}.{module}")


@cache
def distributions_of() -> dict[str, list[str]]:
    """The installed distributions behind each top-level module."""
    return dict(packages_distributions())


def bundle_of(module: str, folder: Path | None = None) -> Bundle | None:
    """None for an installed library's module, or an absent one. `folder` is searched first, as the config's own."""
    top = module.partition(".")[0]
    if top == "__main__":
        raise InputError(
            "An estimator that is defined in the running script or notebook cannot be stored. "
            "Move its class to a file such as mymodel.py, and name it as mymodel.CLASS."
        )
    if top == "sklearn" or not top:  # spares listing every distribution
        return None
    invalidate_caches()
    collector = _Collector(folder)
    if not collector.is_local(top) or not collector.add(module):
        return None
    bundle = collector.bundle()
    try:
        bundle.load(module)
    except Exception as error:  # noqa: BLE001  (the user's code may raise anything)
        raise InputError(
            f"Cannot import {module!r} ({type(error).__name__}: {str(error).replace(bundle.package + '.', '')}). "
            "It is stored with the local modules that it imports, and runs without any other file beside them. "
            "Pass data through `params`, or install the code as a package."
        ) from None
    # The module may have changed `sys.path` to reach others.
    found_later = any(_Collector(folder).is_local(name) for name in collector.absent)
    return bundle_of(module, folder) if found_later else bundle


class _Collector:
    """Follows imports from one module without running any."""

    def __init__(self, folder: Path | None) -> None:
        self.path = [*([str(folder)] if folder else []), *sys.path, str(Path.cwd())]
        self.specs: dict[str, ModuleSpec] = {}
        self.sources: dict[str, str] = {}
        self.libraries: set[str] = set()
        self.absent: set[str] = set()

    def bundle(self) -> Bundle:
        package = "whybox_bundle_" + hashlib.sha256(repr(sorted(self.sources.items())).encode()).hexdigest()[:16]
        sources = {name: source.replace(_PACKAGE, package) for name, source in sorted(self.sources.items())}
        return Bundle(package, sources, tuple(sorted(self.libraries)))

    def is_local(self, top: str) -> bool:
        """Whether a top-level module is the user's own. An editable install is, since no index holds its code."""
        if top in sys.stdlib_module_names or top == "__main__":
            return False
        if top == "whybox" or _is_installed(top):
            self.libraries.add(top)
            return False
        if self._top_spec(top) is None:
            self.absent.add(top)
        return top not in self.absent

    def _top_spec(self, top: str) -> ModuleSpec | None:
        spec = PathFinder.find_spec(top, self.path)
        # A folder without __init__.py may merely share its name with an editable install.
        return spec if spec and spec.origin else _imported_spec(top) or spec

    def add(self, name: str) -> bool:
        """Copy a local module, its parents and what it imports. False if there is no such module."""
        if name in self.specs:
            return True
        parent, _, last = name.rpartition(".")
        if parent and not self.add(parent):
            return False
        if parent:
            spec = PathFinder.find_spec(last, list(self.specs[parent].submodule_search_locations or ()))
        else:
            spec = self._top_spec(name)
        if spec is None:
            return False
        is_package = spec.submodule_search_locations is not None
        if is_package:  # a namespace package would work its folders out anew from `sys.path`
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        self.specs[name] = spec
        tree = _Redirector(self, name if is_package else parent).visit(_parsed(name, spec))
        self.sources[name.replace(".", "/") + ("/__init__.py" if is_package else ".py")] = ast.unparse(tree) + "\n"
        return True


def _imported_spec(top: str) -> ModuleSpec | None:
    return getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)


def _is_installed(top: str) -> bool:
    spec = _imported_spec(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    roots = {Path(str(distribution(name).locate_file(""))).resolve() for name in distributions_of().get(top, ())}
    # A project's own .egg-info lies beside its code, but unlike an installed distribution it has no RECORD.
    recorded = any(distribution(name).read_text("RECORD") for name in distributions_of().get(top, ()))
    return any(
        place and Path(place).parent.resolve() in roots and (recorded or Path(place).parent.name.endswith("-packages"))
        for place in places
    )


def _parsed(name: str, spec: ModuleSpec) -> ast.Module:
    if spec.origin is None:
        return ast.parse("")
    if not spec.origin.endswith(".py"):
        raise InputError(f"The module {name!r} ({spec.origin}) is not Python source. Install it as a package.")
    try:
        return ast.parse(Path(spec.origin).read_bytes(), spec.origin)
    except SyntaxError as error:
        raise InputError(f"{spec.origin}, line {error.lineno} is not valid Python: {error.msg}.") from None


class _Redirector(ast.NodeTransformer):
    """Points a module's imports of local modules into the bundle, and has those collected too."""

    def __init__(self, collector: _Collector, package: str) -> None:
        self.collector, self.package = collector, package

    def _bundled(self, name: str) -> bool:
        local = self.collector.is_local(name.partition(".")[0])
        if local:
            self.collector.add(name)
        return local

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        lines = []
        for alias in node.names:
            if not self._bundled(alias.name):
                lines.append(f"import {ast.unparse(alias)}")
            elif alias.asname:
                lines.append(f"import {_PACKAGE}.{ast.unparse(alias)}")
            else:
                lines += [f"import {_PACKAGE}.{alias.name}", f"from {_PACKAGE} import {alias.name.partition('.')[0]}"]
        return ast.parse("\n".join(lines)).body

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        parents = self.package.split(".")
        start = parents[: len(parents) - node.level + 1] if node.level else []
        module = ".".join(filter(None, [*start, node.module]))
        if not module or not self._bundled(module):
            return node
        for alias in node.names:
            for name in self._star(module) if alias.name == "*" else [alias.name]:
                self.collector.add(f"{module}.{name}")  # it may be a submodule
        return ast.ImportFrom(f"{_PACKAGE}.{module}", node.names, 0)

    def _star(self, module: str) -> list[str]:
        """The submodules that a package's `__all__` may name."""
        spec = self.collector.specs.get(module)
        if spec is None or spec.submodule_search_locations is None:
            return []
        texts = [node.value for node in ast.walk(_parsed(module, spec)) if isinstance(node, ast.Constant)]
        return [text for text in texts if isinstance(text, str) and text.isidentifier()]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.args[0] if node.args else None
        imports = getattr(node.func, "attr", getattr(node.func, "id", None)) == "import_module"
        if imports and isinstance(name, ast.Constant) and isinstance(name.value, str):
            if name.value.startswith("."):
                self.collector.add(self.package + name.value)
            elif self._bundled(name.value):
                name.value = f"{_PACKAGE}.{name.value}"
        return self.generic_visit(node)
