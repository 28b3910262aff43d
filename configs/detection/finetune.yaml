# With --from RUN: new last layers for the data's classes, then training as usual. The architecture is the run's.
_BASE_: default.yaml
MODEL:
  RESET_HEAD: true
