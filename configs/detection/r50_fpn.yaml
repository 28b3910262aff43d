# The baseline: Faster R-CNN R50-FPN from ImageNet weights (not COCO), with the default's strides and augmentation.
_BASE_: two_stage.yaml
MODEL:
  BACKBONE: {NAME: build_timm_resnet_fpn_backbone, FREEZE_AT: 0}
  FPN: {OUT_CHANNELS: 256}
  ROI_HEADS: {NAME: ProSLROIHeads}
  ROI_BOX_HEAD: {FC_DIM: 1024, POOLER_RESOLUTION: 7}
DATALOADER:
  PAIRS: false
