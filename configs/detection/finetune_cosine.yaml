# TFA with a cosine classifier.
_BASE_: finetune_frozen.yaml
MODEL:
  ROI_HEADS: {COSINE_SCALE: 20.0}
