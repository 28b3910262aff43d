_BASE_: paper.yaml
MODEL:
  WTCONVNEXT: {VARIANT: small}
