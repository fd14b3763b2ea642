"""What the library says of itself: the names of the header's statuses, and its version."""

from buildlib import abi


def files() -> dict[str, str]:
    return {"status_names.inc": abi.status_names(), "version.inc": f'"{abi.version()}"\n'}


def sections() -> dict[tuple[str, str], str]:
    return {}
