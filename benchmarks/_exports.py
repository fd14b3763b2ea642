"""Float ONNX models as their exporters write them, with real inputs.

    python -m benchmarks._exports FOLDER [NAME ...]

A model is NAME.onnx, or NAME_dynamo.onnx from PyTorch's newer exporter. NAME_samples.npz is for
calibration and NAME_test.npz for measuring: no picture or sentence is in both. The first axis of
each array is the batch. Speech comes from the program espeak-ng.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import transformers
import typer
from huggingface_hub import hf_hub_download
from PIL import Image
from scipy import signal
from scipy.io import wavfile

Arrays = dict[str, Any]

SENTENCES = (
    "The film starts slowly, but its last hour is as good as anything I have seen this year.",
    "A tedious mess that wastes a fine cast.",
    "How do I reset the password of my router?",
    "The committee will publish its report on coastal flooding in March.",
    "She poured the tea, sat down by the window and opened the letter from her brother.",
    "Two dogs are running across a snowy field.",
    "Prices rose by 3.4 percent, which was more than most economists had expected.",
    "I loved it.",
    "Mitochondria turn sugar and oxygen into the energy that a cell can use.",
    "The hotel was clean and the staff were kind, although the street was noisy all night.",
    "Please send me the invoice before Friday.",
    "Nothing in this sequel is funny, and most of it is hard to watch.",
    "The train to Edinburgh leaves from platform nine at a quarter past six.",
    "A hash table finds a key in constant time, as long as few keys collide.",
    "He scored twice in the second half, and the visitors never recovered.",
    "Why is the sky blue?",
    "Whisk the eggs with the sugar until pale, then fold in the flour and bake for twenty minutes.",
    "It is neither as clever as it thinks nor as bad as you have heard.",
    "The treaty was signed in 1648 and ended thirty years of war.",
    "My laptop stopped charging after the last update, and support has not answered.",
    "A warm, wise and beautifully acted story about growing old.",
    "Heavy rain is expected in the north tomorrow, with gales along the coast.",
    "Thank you.",
    "The court ruled that the contract was void because neither party had signed the final page.",
)
_PICTURES = {
    "samples": (
        *("skimage.data:" + name for name in ("astronaut.png", "coffee.png", "rocket.jpg")),
        *("skimage.data:" + name for name in ("camera.png", "grass.png", "coins.png", "ihc.png")),
        "sklearn.datasets.images:china.jpg",
    ),
    "test": (
        *("skimage.data:" + name for name in ("chelsea.png", "motorcycle_left.png", "brick.png")),
        "skimage.data:hubble_deep_field.jpg",
        "sklearn.datasets.images:flower.jpg",
        "matplotlib:mpl-data/sample_data/grace_hopper.jpg",
    ),
}
_SPEECH_RATE = 16000


def _sentences(part: str) -> Sequence[str]:
    return SENTENCES[:8] if part == "samples" else SENTENCES[8:]


def _text(repository: str, part: str) -> Arrays:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    return dict(tokenizer(list(_sentences(part)), padding=True, return_tensors="np"))


def _views(picture: Image.Image) -> list[Image.Image]:
    """The whole, and a mirrored part."""
    width, height = picture.size
    part = picture.crop((width // 8, height // 8, width * 3 // 4, height * 3 // 4))
    return [picture, part.transpose(Image.Transpose.FLIP_LEFT_RIGHT)]


def _pictures(repository: str, part: str) -> Arrays:
    places = (place.split(":") for place in _PICTURES[part])
    paths = [str(files(package) / name) for package, name in places]
    views = [view for path in paths for view in _views(Image.open(path).convert("RGB"))]
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    return dict(processor(views, return_tensors="np"))


def _spoken(text: str, voice: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "speech.wav")
        subprocess.run(["espeak-ng", "-w", path, "-v", voice, text], check=True)
        rate, wave = wavfile.read(path)
    return signal.resample_poly(wave / 32768, _SPEECH_RATE, rate).astype(np.float32)


def _speech(repository: str, part: str) -> Arrays:
    sentences = _sentences(part)
    texts = (sentences[0], " ".join(sentences[1:3]), " ".join(sentences[3:8]))
    waves = [*map(_spoken, texts, ("en-us", "en-gb+f3", "en-gb"))]
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    return dict(extractor(waves, sampling_rate=_SPEECH_RATE, return_tensors="np"))


class Recipe(NamedTuple):
    repository: str
    inputs: Callable[[str, str], Arrays]
    file: str = ""  # on the hub, for a model that is exported already
    loader: str = ""  # the class of transformers, for any other
    output: str = "logits"


_MINILM = "Xenova/all-MiniLM-L6-v2"
MODELS = {
    "minilm": Recipe(_MINILM, _text, file="onnx/model.onnx"),
    "minilm_int8": Recipe(_MINILM, _text, file="onnx/model_quantized.onnx"),
    "distilbert": Recipe(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        _text,
        loader="AutoModelForSequenceClassification",
    ),
    "resnet50": Recipe("microsoft/resnet-50", _pictures, loader="AutoModelForImageClassification"),
    "vit": Recipe(
        "google/vit-base-patch16-224", _pictures, loader="AutoModelForImageClassification"
    ),
    "whisper": Recipe(
        "openai/whisper-tiny", _speech, loader="AutoModel", output="last_hidden_state"
    ),
}


class _Positional(torch.nn.Module):  # type: ignore[misc]
    """Takes tensors in order and gives one, as the exporters want."""

    def __init__(self, model: Any, names: Sequence[str], output: str) -> None:
        super().__init__()
        self.model, self.names, self.output = model, names, output

    def forward(self, *tensors: Any) -> Any:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[self.output]


def write_onnx(model: Any, inputs: Arrays, output: str, path: Path, *, dynamo: bool) -> None:
    """Exports a model of transformers with an open batch, and an open length for text."""
    names = list(inputs)
    tensors = tuple(torch.from_numpy(array[:2]) for array in inputs.values())
    axes = {0: "batch", 1: "tokens"} if "input_ids" in inputs else {0: "batch"}
    shapes: Any = (
        {"dynamic_shapes": ((axes,) * len(names),)}
        if dynamo
        else {"dynamic_axes": dict.fromkeys(names, axes)}
    )
    module = _Positional(model, names, output).eval()
    torch.onnx.export(
        module, tensors, path, input_names=names, output_names=[output], dynamo=dynamo, **shapes
    )


def _inputs(recipe: Recipe, part: str) -> Arrays:
    arrays = recipe.inputs(recipe.repository, part)
    if "distilbert" in recipe.repository:  # its tokeniser gives one input that it does not take
        arrays.pop("token_type_ids", None)
    return arrays


def export(name: str, folder: Path) -> Path:
    """The file of a model in `MODELS`, or of one with "_dynamo" after its name. Written once."""
    stem, path = name.removesuffix("_dynamo"), folder / f"{name}.onnx"
    recipe = MODELS[stem]
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    for part in ("samples", "test"):
        inputs = _inputs(recipe, part)
        np.savez(folder / f"{stem}_{part}.npz", **inputs)
    if recipe.file:
        shutil.copyfile(hf_hub_download(recipe.repository, recipe.file), path)
    else:
        model = getattr(transformers, recipe.loader).from_pretrained(recipe.repository)
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        write_onnx(model, inputs, recipe.output, path, dynamo=name != stem)
    return path


def main(folder: Path, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    for name in names or MODELS:
        print(export(name, folder), flush=True)


if __name__ == "__main__":
    typer.run(main)
