"""Adapts joblib, Spack and Tensile as they are imported. Until then it changes nothing."""

import os
import sys

# Every Python of a build loads this module, so it imports nothing more, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# For each awaited module, the module of ours whose `adapt` it is given to. A name that starts with
# a dot stands for that module in any package.
_awaited: "dict[str, str]" = {}
_warned: "set[str]" = set()


def warn(text: str) -> None:
    """Prints a warning, unless this process already has."""
    if text not in _warned:
        _warned.add(text)
        sys.stderr.write(f"hipkiln: warning: {text}\n")


def _adapter(name: str) -> "str | None":
    return _awaited.get(name) or _awaited.get("." + name.partition(".")[2])


def _adapt(name: str, module: "ModuleType") -> None:
    __import__(_adapter(name) or "", fromlist=["adapt"]).adapt(module)


class _Watcher:
    """Lets the other finders find an awaited module, and adapts it once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        # A program that outlives its `hipkiln run` has lost these files.
        if not _adapter(name) or not os.path.exists(__file__):
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            if spec := finder.find_spec(name, path, target):
                if spec.loader:
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec") -> None:
        assert spec.loader
        self._spec = spec
        self._loader = spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _adapt(self._spec.name, module)


def _await_tensile() -> None:
    _awaited[".TensileCreateLibrary"] = "hipkiln_hook.tensile"
    _awaited["tensilelite.create_library"] = "hipkiln_hook.tensile"
    _awaited[".TensileLogic"] = "hipkiln_hook.tensile.validation"
    script = os.path.abspath(getattr(sys, "argv", [""])[0])
    if os.path.dirname(script).endswith("/Tensile/Ops"):
        _awaited["Tensile.TensileInstructions.Base"] = "hipkiln_hook.tensile.operations"
        # hipBLASLt's build starts all of these scripts at once.
        __import__("hipkiln_hook.connection", fromlist=["hold_slot"]).hold_slot()


def install() -> None:
    if _awaited:
        return
    _awaited["joblib._parallel_backends"] = "hipkiln_hook.pools"
    if os.environ.get("HIPKILN_INTERCEPT"):
        _awaited["spack.build_environment"] = "hipkiln_hook.spack"
    # A generator that is traced as a whole has only this one.
    if os.environ.get("HIPKILN_TENSILE_TALLY"):
        _awaited["Tensile"] = _awaited["tensilelite"] = "hipkiln_hook.collector"
    if os.environ.get("HIPKILN_TENSILE"):
        _await_tensile()
    if os.environ.get("HIPKILN_TENSILE_CHOICES"):
        _awaited["argparse"] = "hipkiln_hook.logic"
        if "argparse" in sys.modules:
            _adapt("argparse", sys.modules["argparse"])
    sys.meta_path.insert(0, _Watcher())
