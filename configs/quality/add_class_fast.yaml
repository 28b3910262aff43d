# MODEL.WEIGHTS names the run to start from, and the network's settings come from there.
_BASE_: fast.yaml
QUALITY:
  WORKFLOW: add_class
  SAMPLE: {ALWAYS_TRAIN: 20}
  # With 20 images the second stage mostly memorises them, so this recipe stops after the first.
  ADD_CLASS: {REHEARSE: 0, TWO_STAGES: true, HEAD_SHARE: 1.0, SECOND_LR: 0.00001}
  RARE_CLASS_BOOST: 0.15
SOLVER:
  LR_SCHEDULER_NAME: WarmupMultiStepLR
  STEPS: []
  WARMUP_ITERS: 0
  EPOCHS: 2.0
  ITER_RANGE: [60, 100]
