# The paper's base training: COCO's 60 base classes, one pipeline, no ProSL, on TFA's schedule. It needs a GPU.
_BASE_: paper.yaml
DATASETS:
  EXCLUDE_CLASSES: [airplane, bicycle, bird, boat, bottle, bus, car, cat, chair, couch, cow, dining table, dog, horse,
    motorcycle, person, potted plant, sheep, train, tv]
INPUT:
  SCALE: 1.25
  CROP_SIZE: 800
  AUGMENT: {FLIP: false, TRANSPOSE: 0.0}
DATALOADER:
  PAIRS: false
SOLVER:
  LR_SCHEDULER_NAME: WarmupMultiStepLR
  IMS_PER_BATCH: 16
  BASE_LR: 0.02
  WARMUP_ITERS: 1000
  STEPS: [85000, 100000]
  MAX_ITER: 110000
  MAX_GRADIENT_NORM: 10.0
  CHECKPOINT_PERIOD: 5000
