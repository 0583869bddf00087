"""Optional packages, each in an extra that has its name unless another is given."""

from importlib.util import find_spec

from polymode.errors import UsageError


def require(package: str, purpose: str, extra: str | None = None) -> None:
    if find_spec(package) is None:
        raise UsageError(
            f"{purpose} needs {package}, which is not installed. "
            f"In polymode's checkout: pip install '.[{extra or package}]'"
        )
