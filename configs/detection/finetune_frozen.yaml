# TFA with a linear classifier: only the last layers learn.
_BASE_: finetune.yaml
MODEL:
  LAST_LAYERS_ONLY: true
DATALOADER:
  PAIRS: false
