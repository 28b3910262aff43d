# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: fast.yaml
QUALITY:
  WORKFLOW: adapt
  ADAPT: {METHOD: dann, LAMBDA: 0.3, TARGET_WEIGHT: 0.5}
  RARE_CLASS_BOOST: 0.0  # the shots are balanced
SOLVER:
  BASE_LR: 0.0003
  EPOCHS: 1.4
  ITER_RANGE: [80, 200]
