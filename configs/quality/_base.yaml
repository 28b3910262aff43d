# What every quality recipe shares.
VERSION: 2
SEED: 0
OUTPUT_DIR: output
MODEL:
  DEVICE: auto
  META_ARCHITECTURE: QualityClassifier
  BACKBONE: {NAME: build_timm_stages_backbone}
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
DATALOADER:
  PAIRS: true
SOLVER:
  MAX_ITER: 0  # from EPOCHS and ITER_RANGE
  IMS_PER_BATCH: 16
  CHECKPOINT_PERIOD: 100
  AMP: {ENABLED: true}
  OPTIMIZER: adamw
QUALITY:
  WORKFLOW: train
