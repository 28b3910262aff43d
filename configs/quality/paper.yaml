# ResNet-18 + SPP as the paper has it. The paper gives no optimiser or schedule for this stage.
_BASE_: _base.yaml
QUALITY:
  NETWORK: {BACKBONE: resnet18.tv_in1k, STAGES: [4], SPP_LEVELS: [4, 2, 1], POOLING: [avg], SIZE: 256}
  NOVELTY: {METHOD: paper}
SOLVER:
  LR_SCHEDULER_NAME: WarmupMultiStepLR
  STEPS: []
  WARMUP_ITERS: 0
  BASE_LR: 0.0001
  WEIGHT_DECAY: 0.0
  EPOCHS: 3.0
  ITER_RANGE: [100, 100000]
