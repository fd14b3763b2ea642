from dataclasses import replace

import pytest

from tessera import Refusal, pipeline
from tessera._container import Container, seal
from tessera.pipeline import _kinds, _sealed


def sealed(plan, tmp_path):
    plan.save(tmp_path / "plan.tsr")
    return (tmp_path / "plan.tsr").read_bytes()


def test_a_plan_takes_the_oldest_version_that_has_its_actions(monkeypatch, tmp_path):
    whole, split = pipeline.plan("1f1b", 2, 2), pipeline.plan("zero-bubble", 2, 2)
    before = sealed(whole, tmp_path)
    monkeypatch.setattr(_sealed, "VERSIONS", replace(_kinds.VERSIONS, numbers=(1, 2)))
    monkeypatch.setitem(_kinds.KINDS, _kinds.WEIGHT, replace(_kinds.KINDS[_kinds.WEIGHT], since=2))
    later = sealed(split, tmp_path)
    assert sealed(whole, tmp_path) == before
    assert Container(later).policy("opset") == "tessera-pipeline/2"
    assert pipeline.load(before).actions == whole.actions
    assert pipeline.load(later).actions == split.actions


def test_a_sealed_action_of_an_unknown_kind_is_refused(tmp_path):
    good = Container(sealed(pipeline.plan("1f1b", 1, 1), tmp_path))
    actions = bytearray(good.section("actions"))
    actions[-2] = len(_kinds.KINDS)
    policy = {name: good.policy(name) for name in ("opset", "profile", "lowering")}
    sections = {"shape": good.section("shape"), "actions": bytes(actions)}
    with pytest.raises(Refusal, match="container_malformed"):
        pipeline.load(seal("pipeline", sections, **policy))
