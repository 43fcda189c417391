# Every key, with its type and default, is in polyode/command/schema.py.
# A group may override those above it: that is how model=mlp picks an optimizer that suits it.
defaults:
  - schema
  - _self_
  - data: predator_prey
  - objective: latent
  - scheduler: decay
  - optimizer: gauss_newton
  - solver: auto
  - model: pinet
  - trainer: cpu
  - logger: csv
  - callbacks: default
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

data:
  _target_: polyode.command.datasets.read_or_simulate
callbacks:
  blow_ups:
    _target_: polyode.lightning.RejectBlowUps
report:
  _target_: polyode.command.report.Report

hydra:
  output_subdir: null
  job:
    name: polyode
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${token:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${token:}_sweep
  callbacks:
    folders:
      _target_: polyode.command.launch.Folders
  help:
    app_name: polyode
    template: |
      polyode finds the differential equations behind measured time series.

        polyode                           simulated predator and prey
        polyode pelts.csv                 your own table
        polyode cultures.csv data.time=Day data.group=Treatment 'data.states=[a,b]' model.degree=2
        polyode experiment=van_der_pol model=mlp solver=rk4 trainer=gpu logger=wandb
        polyode -m experiment=lotka_volterra model.degree=2,3,4 seed=0,1 hydra/launcher=joblib

      Choose from a group with group=option:

      $APP_CONFIG_GROUPS
      Set any key with key=value. --cfg job lists the keys, and --hydra-help lists Hydra's own flags.
