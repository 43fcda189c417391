import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from commands import EARLY_STOPPING, refusal, run, write_decay

from polyode.command import schema
from polyode.command.arguments import CONF
from polyode.command.launch import launch
from polyode.data.systems import System
from polyode.inference.method import SOLVERS
from polyode.io.exports import FORMATS
from polyode.io.tables.table import TableOptions
from polyode.models.prior import Prior


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.csv", "absent.csv"),
        ("a.csv b.csv", "one file"),
        ("model.degre=2", "no such key"),
        ("+colour=red", "colour"),
        ("model.degree=high", "auto"),
        ("model.degree=70", "limit"),
        ("model.init=normal model.degree=40", "too large"),
        ("model=lstm", "pinet"),
        ("model.init=zeros", "monomials"),
        ("seed=-1", "at least 0"),
        ("optimizer=adam optimizer.lr=nan", "finite"),
        ("features=[sin(x)]", "quotes"),
        ("features=x", "list"),
        ("exports=[fortran]", "julia"),
        ("optimizer.lr=0.1", "no effect"),
        ("data.time=Day", "no effect"),
        ("data=file", "data.path"),
        ("ckpt_path=gone.ckpt", "no checkpoint"),
        ("data.validation.trajectories=1", "leaves none"),
        ("model=mlp optimizer=gauss_newton", "optimizer=adam"),
        ("model=mlp objective=latent", "objective=segments"),
        ("model=mlp structure=reactions", "model=pinet"),
        ("model=mlp order=2", "unmeasured"),
        ("solver.name=rk5", "Choose from auto, euler"),
        ("solver=torchdyn solver.substeps=2", "It is for: a tableau"),
        ("solver=torchdyn optimizer=gauss_newton", "optimizer=adam"),
        ("objective=windows", "optimizer=adam"),
        ("objective=classification", "data=moons"),
        ("data=quartic", "objective=regression"),
        ("data.constants={k:1}", "no constant"),
        ("model=mlp +trainer.gradient_clip=1", "gradient_clip"),
        ("model=mlp +callbacks.stop.patience=3", "_target_"),
        ("model=mlp +optimizer.eps=-1", "epsilon"),
        ("model=mlp +trainer.strategy=ddp_spawn", "use ddp"),
        ("model._target_=absent.Net", "absent"),
        (f"model=mlp {EARLY_STOPPING}", "data.validation.tail"),
        ("data=moons", "objective=classification"),
        ("trainer=ddp", "optimizer=adam"),
        ("optimizer=adam objective=windows objective.count=999", "objective.count"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(capsys, arguments, words):
    message = refusal(capsys, arguments)
    assert words in message
    assert message.startswith("polyode: ") and len(message) < 400


def test_help_and_mistakes_need_no_torch():
    Path("words.csv").write_text("t,x\n0,1\n0,2\n")
    script = """
import sys
from polyode.command.arguments import CONF
from polyode.command.launch import launch
statuses = [launch(arguments) for arguments in (["--help"], ["seed=x"], ["words.csv"], ["model.degree=70"])]
print(statuses, {"torch", "matplotlib", "wandb"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "experiment: damped_oscillator" in result.stdout
    assert result.stdout.endswith("[0, 1, 1, 1] set()\n")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("name", ["it's (α=1, ~b) \\${home} ${x}.csv", "-rate.csv"])
def test_odd_file_names_are_taken_as_they_are(name):
    write_decay(name)
    assert run(f"{shlex.quote(name)} model.degree=1 figures.enabled=false")["terms"] == 1


def test_a_new_system_is_one_file(capsys):
    Path("mine/data").mkdir(parents=True)
    Path("mine/data/decay.yaml").write_text("""{equations: ["x' = -2*x"], starts: [[1]], t_end: 1, points: 20}""")
    assert run("--config-dir mine data=decay model.degree=2 figures.enabled=false")["correct_digits"] > 9
    Path("mine/data/decay.yaml").rename("mine/data/reaction.yaml")
    assert "built-in" in refusal(capsys, "--config-dir mine data=reaction")


def test_a_group_picks_what_suits_it(capsys):
    assert launch(["experiment=van_der_pol", "model=mlp", "solver=rk4", "--cfg", "job"]) == 0
    assert {"name: adam", "name: segments", "name: rk4"} <= set(map(str.strip, capsys.readouterr().out.splitlines()))


def test_the_schema_offers_all_that_the_library_takes():
    def names(kind):
        return {field.name for field in fields(kind)}

    assert (names(TableOptions) - {"doses"}) | names(System) <= names(schema.Data)  # the prior gives the doses
    assert names(Prior) == names(schema.Prior)
    assert {path.stem for path in CONF.glob("solver/*")} == {*SOLVERS, "torchdyn"}
    assert tuple(schema.EXPORTS) == FORMATS


def test_a_folder_that_cannot_be_made_is_named_with_the_fix(capsys):
    Path("taken").write_text("a file")
    message = refusal(capsys, "hydra.run.dir=taken/run")
    assert "Cannot write" in message and "taken" in message and "hydra.run.dir=FOLDER" in message
