# The paper's baseline for adding a class: a plain ResNet-18, with no pyramid, feature processor or consistency loss.
_BASE_: paper.yaml
DATALOADER:
  PAIRS: false
QUALITY:
  NETWORK: {SPP_LEVELS: [1], WIDTH: 0}
SOLVER:
  IMS_PER_BATCH: 8  # as many different images a step as the paper recipe's pairs hold
