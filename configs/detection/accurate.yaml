# The default's network, trained longer on more varied crops, and predicting on four views at three sizes.
_BASE_: default.yaml
INPUT:
  AUGMENT: {ZOOM: 1.0, STRETCH: 1.0, STITCH: 0.8}
SOLVER:
  EPOCHS: 60.0
  ITER_RANGE: [800, 1500]
  SELF_LABEL: {UNLABELLED_LENGTH: 1.5}
TEST:
  FLIPS: true
  MIRROR_ZOOMS: [1.5, 1.25, 1.0]
