"""Run folders as version 0.1.0 (commit 270672a) saved them. expected.json has what that version read from each."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import refusal, run

from polyode import load

SAVED = Path(__file__).with_name("saved")
EXPECTED = json.loads((SAVED / "expected.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_folder_and_its_checkpoint_give_the_same_rates_as_before(name):
    for path, key in ((SAVED / name, "rates"), (SAVED / name / "last.ckpt", "checkpoint_rates")):
        model = load(path)
        x, u = np.full((1, len(model.model_.states)), 1.5), np.full((1, 1), 2.0) if model.model_.inputs else None
        assert model.predict(x, u)[0] == pytest.approx(EXPECTED[name][key], rel=1e-12)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/e*.json")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_value_survives_loading_and_saving(path, tmp_path):
    def assert_holds(new, old):
        kind = "function" if old.pop("static") else "flow"
        if old["noise"]:
            old["noise"]["process_noise"] = old["noise"].pop("drift")
            new["noise"] = {key: new["noise"][key] for key in old["noise"]}
        assert new["transition"]["kind"] == kind and {key: new[key] for key in old} == old

    load(path).save(tmp_path / "again.json")
    new, old = (json.loads(file.read_bytes()) for file in (tmp_path / "again.json", path))
    assert old.pop("format") == 1
    for pair in [*zip(new.pop("alternatives"), old.pop("alternatives"), strict=True), (new, old)]:
        assert_holds(*pair)


def test_the_drift_is_now_the_process_noise():
    assert load(SAVED / "process_noise").equations_.noise.process_noise == pytest.approx([0.3], rel=0.2)


@pytest.mark.parametrize("name", ["stopped_search", "stopped_weights", "stopped_adam"])
def test_a_stopped_run_goes_on_to_the_result_of_an_unbroken_one(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = EXPECTED[name]["arguments"]
    whole, resumed = run(arguments, "whole"), run(f"{arguments} ckpt_path={SAVED / name}", "resumed")
    assert resumed["field_error"] == pytest.approx(whole["field_error"], rel=1e-3)
    assert resumed.get("exact_terms", True)


@pytest.mark.parametrize("name", ["pinet", "quartic_mlp", "moons"])
def test_a_finished_network_trains_on(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = torch.load(SAVED / name / "last.ckpt", weights_only=True)["descent"]["loss"]
    job = f"{EXPECTED[name]['arguments']} ckpt_path={SAVED / name}"
    assert run(job, "same")["loss"] == pytest.approx(before, rel=1e-9)
    assert run(f"{job} trainer.max_epochs=70")["loss"] < 0.99 * before


def test_a_network_does_not_train_on_with_other_data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert "settings for data" in refusal(
        capsys, f"{EXPECTED['pinet']['arguments']} ckpt_path={SAVED / 'pinet'} data.noise=0.1"
    )
