# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: default.yaml
QUALITY:
  WORKFLOW: add_class
  SAMPLE: {ALWAYS_TRAIN: 20}
SOLVER:
  ITER_RANGE: [150, 150]
