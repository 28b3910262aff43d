# Small heads judge each patch of a frozen vision transformer, and the highest scores decide.
_BASE_: _base.yaml
MODEL:
  META_ARCHITECTURE: PatchClassifier
  BACKBONE: {NAME: build_patch_backbone}
DATALOADER:
  PAIRS: false
QUALITY:
  BALANCED: true
  LABEL_SMOOTHING: 0.1
  REVIEW_BY: verdict
  REVIEW_BELOW: 0.7
  # Each new view costs a pass through the transformer, so there are few.
  AUGMENT: {FLIP: true, ALL_FLIPS_UP_TO: 150, ZOOM: 0.0, LIGHT: 0.0}
SOLVER:
  IMS_PER_BATCH: 24
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: -1  # a tenth of the run
  BASE_LR: 0.004
  WEIGHT_DECAY: 0.05
  EPOCHS: 15.0
  ITER_RANGE: [150, 600]
