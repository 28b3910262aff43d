# CWCN-T as the paper has it for NEU-DET at 5 and 10 shots. At 1 shot: SOLVER.EPOCHS 80.
# For its chip data: SOLVER.BASE_LR 0.001 SOLVER.EPOCHS 80. With --from, it fine-tunes a base run.
_BASE_: _base.yaml
MODEL:
  META_ARCHITECTURE: GeneralizedRCNN
  RESET_HEAD: true
  BACKBONE: {NAME: build_wtconvnext_backbone}
  WTCONVNEXT: {VARIANT: tiny, LEVELS: [5, 4, 3, 2], OUT_FEATURES: [stage4]}
  EXCHANGE: {MODE: 3level, STAGES: [2, 3]}
  PROSL: {LOSS: prosl, WEIGHT: 1.0}
  GOOD_PARTS: {ENABLED: false}
INPUT:
  PARTIAL_LABELS: "no"
  AUGMENT: {STITCH: 0.0}
SOLVER:
  OPTIMIZER: sgd
  LR_SCHEDULER_NAME: PaperLR
  BASE_LR: 0.002
  EPOCHS: 40.0
  FALSE_ALARM_REPEATS: 1
TEST:
  VOTE_IOU: 0.0
