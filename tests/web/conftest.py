import json
import shutil
import subprocess
import sys
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks._node import NodeProcess

ROOT = Path(__file__).resolve().parents[2]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name}: it is not on the PATH")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The `folder` that `tessera web` writes, and the `address` at which it serves that."""
    pytest.importorskip("ziglang")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "tessera", "web", folder, "--serve", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            report = "".join(takewhile(lambda line: line != "}\n", server.stdout)) + "}"
            yield SimpleNamespace(folder=folder, address=json.loads(report)["address"])
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def node(site):
    program("node")
    with NodeProcess(site.folder) as process:
        yield process


@pytest.fixture(scope="session")
def tsc():
    return program("tsc")


@pytest.fixture(scope="session")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    # A container's root has no sandbox. No name resolves, so the browser reaches loopback alone.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver
