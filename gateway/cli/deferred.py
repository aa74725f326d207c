"""Importing some modules of a package without all that its `__init__` brings in."""

import sys
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec


def defer(name: str) -> None:
    """Run a package's `__init__` only when something asks for a name that it defines.

    `importlib.util.LazyLoader` would run it at the import of any module in the package.
    """
    spec = None if name in sys.modules else find_spec(name)
    if spec is None or (loader := spec.loader) is None:
        return
    package = sys.modules[name] = module_from_spec(spec)

    def complete(attribute: str) -> object:
        if find_spec(f"{name}.{attribute}"):
            raise AttributeError(attribute)
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package).update(__getattr__=complete, __version__=version(name))
