import re
from pathlib import Path

import pytest

KERNELS = Path(__file__).parent / "kernels"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """One for all of pytest's workers, so that each file is compiled once."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if base.name.startswith("popen-") else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TESSERA_CACHE", str(shared / "compiled"))
        yield


@pytest.fixture(scope="session")
def at():
    """The file and line of each mark `// @name` in the kernels."""
    return {
        found[1]: (str(file.resolve()), number)
        for file in KERNELS.iterdir()
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if (found := re.search(r"// @(\w+)", line))
    }


@pytest.fixture
def places():
    return lambda finding: {(it.where.file, it.where.line) for it in (finding, *finding.related)}
