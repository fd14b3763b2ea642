"""The JavaScript module in a Node process, called from Python."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any, Self

import numpy as np

import tessera


def _encode(value: Any) -> dict[str, Any]:
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    return _encode(value.tobytes()) | {"dtype": value.dtype.name, "shape": value.shape}


def _decode(value: dict[str, Any]) -> Any:
    if "$integer" in value:
        return int(value["$integer"])
    if "$bytes" not in value:
        return value
    data = base64.b64decode(value["$bytes"])
    return np.frombuffer(data, value["dtype"]).reshape(value["shape"]) if "dtype" in value else data


class NodeProcess:
    """`folder` is one that `tessera web` wrote."""

    def __init__(self, folder: Path) -> None:
        command = ["node", str(Path(__file__).with_suffix(".mjs")), folder.resolve().as_uri()]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def __call__(self, body: str, **values: Any) -> Any:
        """What an async function with this body returns, or its refusal.

        It sees `values`, the module's exports, `openAsBlob`, and an object `kept` that outlives it.
        Arrays pass as tensors, and bytes as a Uint8Array.
        """
        assert self._process.stdin
        assert self._process.stdout
        request = json.dumps({"body": body, "values": values}, default=_encode)
        print(request, file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline(), object_hook=_decode)
        if "refusal" in answer:
            raise tessera.Refusal(*answer["refusal"])
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer.get("result")
