"""The kinds of action. Each array below says one thing of them all, and is indexed by code."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tessera._versions import Versions

VERSIONS = Versions("tessera-pipeline", (1,))


@dataclass(frozen=True)
class Kind:
    name: str  # as PyTorch spells it
    family: Literal["compute", "message", "stage"]  # the last has no micro-batch
    meaning: str
    memory: int = 0  # the activations that it takes, or gives back
    colour: tuple[int, int, int] = (0, 0, 0)  # in a timeline, which shows compute alone
    since: int = 1  # the version that brought it


# The codes are part of the sealed format.
FORWARD, BACKWARD, INPUT, WEIGHT = 0, 1, 2, 3
SEND_F, RECV_F, SEND_B, RECV_B = 4, 5, 6, 7
UNSHARD, RESHARD, REDUCE = 8, 9, 10

KINDS = {
    FORWARD: Kind("F", "compute", "forward", memory=1, colour=(86, 160, 222)),
    BACKWARD: Kind("B", "compute", "backward", memory=-1, colour=(232, 140, 60)),
    INPUT: Kind("I", "compute", "input gradient", memory=0, colour=(238, 190, 70)),
    WEIGHT: Kind("W", "compute", "weight gradient", memory=-1, colour=(90, 182, 140)),
    SEND_F: Kind("SEND_F", "message", "send an activation"),
    RECV_F: Kind("RECV_F", "message", "receive an activation"),
    SEND_B: Kind("SEND_B", "message", "send a gradient"),
    RECV_B: Kind("RECV_B", "message", "receive a gradient"),
    UNSHARD: Kind("UNSHARD", "stage", "gather the weights"),
    RESHARD: Kind("RESHARD", "stage", "free the gathered weights"),
    REDUCE: Kind("REDUCE_GRAD", "stage", "reduce the gradients"),
}
INPUT_GRADIENTS = (BACKWARD, INPUT)  # each gives the stage before what it waits for
BACKWARD_KINDS = (BACKWARD, INPUT, WEIGHT, SEND_B, RECV_B)  # a forward-only schedule has none

_BY_CODE = [KINDS[code] for code in range(len(KINDS))]
NAMES = tuple(kind.name for kind in _BY_CODE)
IS_COMPUTE = np.array([kind.family == "compute" for kind in _BY_CODE])
IS_MESSAGE = np.array([kind.family == "message" for kind in _BY_CODE])
HAS_MICROBATCH = IS_COMPUTE | IS_MESSAGE
COLOURS = np.array([kind.colour for kind in _BY_CODE])
MEMORY = np.array([kind.memory for kind in _BY_CODE])
