# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: default.yaml
QUALITY:
  WORKFLOW: adapt
  ADAPT: {METHOD: dann, LAMBDA: 0.1, TARGET_WEIGHT: 0.5}
  DISCRIMINANT_SHARE: 0.6
SOLVER:
  BASE_LR: 0.0002
  EPOCHS: 1.2
  ITER_RANGE: [80, 200]
