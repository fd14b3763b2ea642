"""Has setuptools build libtessera. The metadata is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

sys.path.insert(0, str(Path(__file__).parent))

from buildlib import abi, package


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildNative(build_ext):
    def run(self) -> None:
        in_place = self.inplace or self.editable_mode
        package.build_into(abi.ROOT if in_place else Path(self.build_lib).resolve())


class WithSource(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        package.place_source(Path(base_dir, "source"))


setup(distclass=NativeDistribution, cmdclass={"build_ext": BuildNative, "sdist": WithSource})
