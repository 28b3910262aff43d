# For tools/train_net.py: tests each folder in DATASETS.TEST with the run that MODEL.WEIGHTS names.
_BASE_: _base.yaml
QUALITY:
  WORKFLOW: novelty
  NOVELTY: {METHOD: batch_mean}
