# What every detection recipe shares. 0 and [] mean: derive it from the data.
VERSION: 2
SEED: 0
OUTPUT_DIR: output
MODEL:
  DEVICE: auto
  PIXEL_MEAN: [123.675, 116.28, 103.53]
  PIXEL_STD: [58.395, 57.12, 57.375]
  BACKBONE: {NAME: build_wtconvnext_fpn_backbone, FREEZE_AT: 0}
  FPN: {IN_FEATURES: []}
  ANCHOR_GENERATOR: {SIZES: [], ASPECT_RATIOS: []}
  RPN: {IN_FEATURES: []}
  ROI_HEADS: {NAME: ProSLROIHeads, IN_FEATURES: [], SCORE_THRESH_TEST: 0.005}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, POOLER_RESOLUTION: 7}
INPUT:
  FORMAT: RGB
DATALOADER:
  PAIRS: true
SOLVER:
  MAX_ITER: 0
  WARMUP_ITERS: -1  # a tenth of the run
  IMS_PER_BATCH: 8
  CHECKPOINT_PERIOD: 100
  AMP: {ENABLED: true}
