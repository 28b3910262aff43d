# TFA's first stage, on any large data set: one pipeline, no ProSL, every parameter learns.
_BASE_: default.yaml
MODEL:
  BACKBONE: {FREEZE_AT: 0}
  GOOD_PARTS: {ENABLED: false}
  WTCONVNEXT: {FREEZE_DEPTHWISE: false}
INPUT:
  PARTIAL_LABELS: "no"
DATALOADER:
  PAIRS: false
SOLVER:
  EPOCHS: 12.0
  ITER_RANGE: [500, 500000]
  CHECKPOINT_PERIOD: 1000
