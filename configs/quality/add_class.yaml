# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: default.yaml
QUALITY:
  WORKFLOW: add_class
  SAMPLE: {ALWAYS_TRAIN: 20}
  ADD_CLASS: {REHEARSE: 0, HEAD_SHARE: 0.3, SECOND_LR: 0.00005}
SOLVER:
  LR_SCHEDULER_NAME: WarmupMultiStepLR
  STEPS: []
  WARMUP_ITERS: 0
  EPOCHS: 6.0
  ITER_RANGE: [100, 200]
