# K rehearsal images a class; 15 epochs of the head at 1e-3, then 15 of everything at 5e-5.
_BASE_: paper.yaml
QUALITY:
  WORKFLOW: add_class
  SAMPLE: {CALIBRATION_SHARE: 0.0}
  ADD_CLASS: {REHEARSE: -1, TWO_STAGES: true, HEAD_SHARE: 0.5, SECOND_LR: 0.00005}
SOLVER:
  BASE_LR: 0.001
  EPOCHS: 30.0
  ITER_RANGE: [1, 100000]
