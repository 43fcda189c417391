import csv
import json
import shlex
from pathlib import Path

import pytest
from commands import SMALL, refusal, write_decay

from polyode import load
from polyode.command.launch import launch


def sweep(arguments):
    status = launch(["-m", *shlex.split(arguments), "hydra.sweep.dir=sweep"])
    with open("sweep/sweep.csv", encoding="utf-8-sig", newline="") as file:
        return status, list(csv.DictReader(file))


@pytest.mark.parametrize("launcher", ["basic", "joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_a_sweep_ends_with_a_table_of_all_its_runs(launcher):
    status, (failed, finished) = sweep(f"{SMALL} data.validation.tail=0.2 model.degree=70,2 hydra/launcher={launcher}")
    assert status == 1
    assert (failed["model.degree"], failed["status"]) == ("70", "failed") and "limit" in failed["error"]
    assert finished["status"] == "finished" and finished["metric"] == finished["validation_error"]
    assert Path("sweep/sweep.png").read_bytes().startswith(b"\x89PNG")


def test_text_stays_text_in_the_table(capsys):
    for name in ("a.csv", "+b.csv"):
        write_decay(name)
    status, rows = sweep("data=file data.path=a.csv,+b.csv model.degree=1 figures.enabled=false")
    assert status == 0 and [row["data.path"] for row in rows] == ["a.csv", "'+b.csv"]
    assert "earlier sweep" in refusal(capsys, "-m seed=0,1 hydra.sweep.dir=sweep")


def test_a_sweep_varies_a_systems_constant():
    status, rows = sweep("data=van_der_pol data.constants.mu=1,2 data.t_end=8 model.degree=3 figures.enabled=false")
    assert status == 0 and [row["data.constants.mu"] for row in rows] == ["1", "2"]
    assert [load(row["folder"]).predict([0, 1])[1] for row in rows] == pytest.approx([1, 2])


def wandb_records(folder):
    """A run's offline log: blocks of 32 KiB, in which each fragment follows its checksum, length and kind."""
    from wandb.proto.wandb_internal_pb2 import Record

    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    content, place, message = path.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if (left := -place % 32768) and left < 7:
            place += left
        length, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        message, place = message + content[place + 7 : place + 7 + length], place + 7 + length
        if kind in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(message)
            message = b""


def test_wandb_gets_one_complete_run_for_each_job(capfd):
    status, _ = sweep("data.points=40 data.t_end=4 model.degree=2 seed=0,1 logger=wandb logger.offline=true")
    assert status == 0 and capfd.readouterr().err == ""
    runs = []
    for seed in (0, 1):
        records = list(wandb_records(f"sweep/{seed}"))
        runs.append(next(record.run for record in records if record.HasField("run")))
        config = {item.key: json.loads(item.value_json) for item in runs[-1].config.update}
        assert (config["seed"], config["model"]["degree"], runs[-1].run_group) == (seed, 2, "sweep")
        history = {item.key or item.nested_key[0]: item.value_json for r in records for item in r.history.item}
        assert {"train/loss", "terms", "fit", "phase"} <= history.keys() and "dprey/dt" in history["equations"]
        assert "simulation_error" in {item.key for record in records for item in record.summary.update}
        (model,) = (record.artifact for record in records if record.artifact.type == "model")
        assert {entry.path for entry in model.manifest.contents} == {"equations.json", "last.ckpt"}
        staged = [Path(entry.local_path) for record in records for entry in record.artifact.manifest.contents]
        assert all(path.is_file() and path.is_relative_to(Path(f"sweep/{seed}").absolute()) for path in staged)
    assert runs[0].run_id != runs[1].run_id
