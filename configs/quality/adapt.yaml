# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: default.yaml
DATALOADER:
  PAIRS: true
QUALITY:
  WORKFLOW: adapt
  ADAPT: {METHOD: dann, LAMBDA: 0.3, TARGET_WEIGHT: 0.5}
SOLVER:
  BASE_LR: 0.001
  EPOCHS: 1.0
  ITER_RANGE: [80, 150]
