import subprocess
from pathlib import Path

import pytest

import tessera

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/c"


@pytest.fixture(scope="session")
def run_model(tmp_path_factory):
    """examples/c/run_model.c, built against the shared library."""
    program = tmp_path_factory.mktemp("c") / "run_model"
    library = Path(tessera.get_library())
    flags = [f"-I{tessera.get_include()}", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", EXAMPLES / "run_model.c", *flags, "-o", program], check=True)
    return program
