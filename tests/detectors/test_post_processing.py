"""TFLite_Detection_PostProcess, against LiteRT."""

import json
import os

import numpy as np
import pytest

import tessera
from conformance import Dice
from tessera.codecs import pictures

pytest.importorskip("ai_edge_litert")
pytest.importorskip("onnxruntime")

from conformance.detectors import lane, post_processing
from conformance.detectors.post_processing import USUAL, post_process
from conformance.tflite_models import oracles
from conformance.tflite_models.writer import Operator, Subgraph, Tensor, chain, constant, write

ANCHORS = [[50, 50, 40, 40], [52, 50, 40, 40], [150, 150, 40, 40]]
STILL = np.full((1, 3, 4), 128, np.uint8)


def step(**options):
    codes = Tensor((1, 3, 4), "uint8", 0.1, 128, name="codes", signature=(-1, 3, 4))
    scores = Tensor((1, 3, 2), "uint8", 2**-8, name="levels", signature=(-1, 3, 2))
    return post_process([codes, scores, constant(ANCHORS, "uint8", 2**-8)], USUAL | options)


@pytest.mark.parametrize("form", post_processing.OPERANDS)
def test_generated_models_find_literts_objects(form):
    cases = (post_processing.drawn(Dice(form, index), form) for index in range(6))
    covered = {key for case in cases for key in lane.check(case)}
    assert covered == {f"tflite:{form}", "tflite:fast", "tflite:regular"}


@pytest.mark.parametrize(("is_regular", "classes"), [(False, [0, 0, 0]), (True, [0, 0, 1])])
def test_equal_scores_have_one_order(is_regular, classes):
    model = tessera.load(write(chain(step(use_regular_nms=is_regular))))
    boxes, found, _, count = model.run(STILL, np.full((1, 3, 2), 99, np.uint8))
    assert found.tolist() == [classes] and count == 2 + is_regular
    assert (boxes[0, :2] * 256).tolist() == [[30, 30, 70, 70], [130, 130, 170, 170]]


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize("batch", [4, range(1, 5)])
def test_an_items_objects_do_not_depend_on_its_batch(is_regular, batch):
    source = write(chain(step(use_regular_nms=is_regular, nms_score_threshold=0.6)))
    random = np.random.default_rng(0)
    codes, levels = (random.integers(100, 200, (4, 3, n), np.uint8) for n in (4, 2))
    model = tessera.load(source, shapes={"codes": (batch, 3, 4), "levels": (batch, 3, 2)})
    alone = tessera.load(source)
    for item in range(4):
        for got, want in zip(
            model.run(codes, levels), alone.run(codes[item], levels[item]), strict=True
        ):
            np.testing.assert_array_equal(got[item : item + 1], want, strict=True)


def test_its_results_may_be_moved_and_quantised():
    found = step()
    flat = Tensor((12,), "float32")
    ends = [
        Tensor((12,), "uint8", 1 / 255),
        Tensor((1, 3), "uint8", 1 / 255),
        Tensor((1, 3), "int8", 0.5),
    ]
    operators = [found, Operator("RESHAPE", [found.outputs[0], constant([12])], [flat])]
    floats = flat, found.outputs[2], found.outputs[1]
    operators += [Operator("QUANTIZE", [a], [b]) for a, b in zip(floats, ends, strict=True)]
    given = STILL + np.uint8([3, 9, 5, 1]), np.uint8([[[9, 200], [7, 7], [100, 3]]])
    boxes, classes, scores, _ = tessera.load(write(chain(found))).run(*given)
    got = tessera.load(write(Subgraph(found.inputs[:2], ends, operators))).run(*given)
    for ours, want in zip(got, (boxes.ravel() * 255, scores * 255, classes * 2), strict=True):
        np.testing.assert_array_equal(ours, np.rint(want))


def test_scores_may_come_from_a_float_softmax():
    logits, codes = Tensor((1, 3, 3), "int8", 0.03), Tensor((1, 3, 4), "int8", 0.02)
    floats, shares, moves = (Tensor(it.shape, "float32") for it in (logits, logits, codes))
    anchors = constant(np.divide(ANCHORS, 256), "float32")
    source = write(
        chain(
            Operator("DEQUANTIZE", [codes], [moves]),
            Operator("DEQUANTIZE", [logits], [floats]),
            Operator("SOFTMAX", [floats], [shares], "Softmax", {"Beta": 1.0}),
            post_process([moves, shares, anchors], USUAL | {"nms_score_threshold": 0.3}),
        )
    )
    given = [np.ones((1, 3, 4), np.int8), np.int8([[[0, 9, 60], [-9, 90, 1], [99, 5, 1]]])]
    want = post_processing.wanted({"model": source, "inputs": given, "options": USUAL})
    assert want[3] == 1
    for ours, theirs in zip(tessera.load(source).run(*given), want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"max_detections": -1}, "model_malformed", "max_detections is -1"),
        ({"max_detections": 2**30}, "limit_exceeded", "positions"),
        ({"nms_iou_threshold": 0.0}, "model_malformed", "nms_iou_threshold is 0"),
        ({"h_scale": 0.0}, "model_malformed", "h and w scales"),
        ({"num_classes": 5}, "shape_mismatch", "5 classes"),
    ],
)
def test_bad_options_are_refused_by_name(options, code, words):
    with pytest.raises(tessera.Refusal, match=f'PostProcess "boxes".*{words}') as raised:
        tessera.load(write(chain(step(**options))))
    assert raised.value.code == code


def test_damaged_options_are_refused_or_read():
    operator, outcomes = step(), set()
    whole = operator.custom
    for at in range(len(whole) - 70, len(whole)):
        operator.custom = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        try:
            outcomes.add(len(tessera.load(write(chain(operator)), outputs=["count"]).outputs))
        except tessera.Refusal as refusal:
            outcomes.add(refusal.code)
    assert {1, "model_malformed"} <= outcomes


def test_the_ssd_finds_literts_objects_on_every_kernel_set(corpus):
    if not os.environ.get(oracles.PINNED_PYTHON):
        pytest.skip("litert-1.2.0: later ones give other bytes for uint8 layers")
    path, seen = corpus / "whole/coco_ssd_mobilenet_v1.tflite", set()
    model = tessera.load(path)
    assert all(node.kernel != "reference" for node in model.explain())
    labels = json.loads(model.attachment("detections"))["labels"]
    others = [tessera.load(model.to_bytes(), kernels=it) for it in tessera.kernel_sets()[1:-1]]
    for photo in sorted((corpus / "photos").iterdir()):
        x = pictures.resized(pictures.read(photo.read_bytes()), 300, 300).transpose(1, 2, 0)[None]
        got = model.run(x)
        (want,) = oracles.pinned_litert(path.read_bytes(), [[x]])
        post_processing.compare(got, want)
        assert np.abs(got[0] - want[0]).max() < 1e-6
        assert all([*map(bytes, it.run(x))] == [*map(bytes, got)] for it in others)
        seen.add(labels[int(got[1][0, 0])])
    assert seen == {"dog", "bus", "person"}
