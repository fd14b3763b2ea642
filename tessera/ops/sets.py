"""Another name for `tessera.codecs.sets`."""

import sys

from tessera.codecs import sets
from tessera.codecs.sets import FOLDER, names

__all__ = ["FOLDER", "names"]

# The package itself takes this name, so that importlib.resources finds its files under it too.
sys.modules[__name__] = sets
