# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: default.yaml
QUALITY:
  WORKFLOW: adapt
  ADAPT: {METHOD: dann, LAMBDA: 0.3, TARGET_WEIGHT: 0.5}
SOLVER:
  BASE_LR: 0.0003
  EPOCHS: 4.0
  ITER_RANGE: [100, 200]
