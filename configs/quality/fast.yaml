# A small convolutional network, fine-tuned whole: less sure than the default, and several times as fast.
_BASE_: _base.yaml
QUALITY:
  NETWORK: {BACKBONE: convnext_atto.d2_in1k, STAGES: [3, 4], SPP_LEVELS: [1], POOLING: [avg, max]}
  FROZEN: [stem, stages_0, conv_dw]
  BALANCED: true
  LABEL_SMOOTHING: 0.1
  DISCRIMINANT_SHARE: 0.75
  RARE_CLASS_BOOST: 0.2
SOLVER:
  LR_SCHEDULER_NAME: WarmupCosineLR
  WARMUP_ITERS: -1  # a tenth of the run
  BASE_LR: 0.001
  BACKBONE_LR_FACTOR: 0.3
  WEIGHT_DECAY: 0.05
  MAX_GRADIENT_NORM: 5.0
  EPOCHS: 5.0
  ITER_RANGE: [150, 800]
