"""Optional packages, each in the extra of the same name."""

from importlib.util import find_spec

from polymode.errors import UsageError


def require(package: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise UsageError(
            f"{purpose} needs {package}, which is not installed. "
            f"In polymode's checkout: pip install '.[{package}]'"
        )
