"""The detector's config keys."""

from detectron2.config import CfgNode

from . import modeling  # noqa: F401  # registers the backbones and heads
from .core.engine.config import add_trainer_config


def add_cwcn_config(cfg: CfgNode) -> None:
    """Add cwcn's keys to a Detectron2 config, and register its components. Detectron2's own keys are not touched."""
    add_trainer_config(cfg)

    backbone = cfg.MODEL.WTCONVNEXT = CfgNode()
    backbone.VARIANT = "atto"  # atto, tiny, small or base
    # "auto" (the variant's ConvNeXt from timm), a timm name, a ConvNeXt or WTConvNeXt file, or "" for random weights.
    backbone.PRETRAINED = "auto"
    backbone.LEVELS = (5, 4, 3, 2)  # wavelet levels by stage; 0 leaves a plain depthwise convolution
    backbone.SPATIAL_KERNEL_SIZE = 7  # ConvNeXt has 7, and the WTConv authors' weights have 5
    backbone.FREEZE_DEPTHWISE = False
    backbone.OUT_FEATURES = ["stage4"]  # without an FPN; stage1 to stage4 have strides 4 to 32

    # The baseline's backbone.
    cfg.MODEL.TIMM_RESNET = CfgNode({"NAME": "resnet50.a1_in1k", "PRETRAINED": True})

    # The exchange and the alignment loss act only when DATALOADER.PAIRS is on.
    exchange = cfg.MODEL.EXCHANGE = CfgNode()
    exchange.MODE = "3level"  # 3level, direct, style or none
    exchange.STAGES = (2, 3)
    # When starting from a ConvNeXt: the share of each kernel's centre tap that runs through the wavelet branch.
    exchange.STRENGTH = 0.25

    prosl = cfg.MODEL.PROSL = CfgNode()
    prosl.LOSS = "prosl"  # prosl, cosine or none
    prosl.WEIGHT = 1.0
    prosl.TEMPERATURE = 0.1
    prosl.BETAS = (0.1, 0.01)  # the new mean's weight in a prototype, during and after the warm-up

    cfg.MODEL.ROI_HEADS.COSINE_SCALE = 0.0  # above 0, ProSLROIHeads uses TFA's cosine classifier
    # When MODEL.WEIGHTS is a run: forget its classes, as after base training, or keep them and add the new ones.
    cfg.MODEL.RESET_HEAD = False
    cfg.MODEL.LAST_LAYERS_ONLY = False  # TFA's frozen fine-tuning

    # The one-stage head. Its classes, score floor and NMS come from MODEL.ROI_HEADS, as for Faster R-CNN.
    cfg.MODEL.DENSE = CfgNode()
    cfg.MODEL.DENSE.UNSURE_WEIGHT = 0.5  # of background that may hold defects with no box; see INPUT.PARTIAL_LABELS

    cfg.INPUT.SCALE = 0.0  # images are resized by this, in training and in prediction. 0: from the box sizes
    cfg.INPUT.CROP_SIZE = 0  # the side of a training crop, after scaling. 0: from the box sizes
    cfg.INPUT.TILE_SIZE = 1024  # larger images are predicted in overlapping tiles
    # Whether images may hold defects that have no box: "yes", "no", or "auto" (yes if each has exactly one box).
    cfg.INPUT.PARTIAL_LABELS = "auto"
    augment = cfg.INPUT.AUGMENT = CfgNode()
    augment.FLIP = True  # left-right and up-down
    augment.TRANSPOSE = 0.25  # the chance of swapping the axes, which with flips gives right-angle turns
    augment.ZOOM = 0.4  # sizes change by up to a factor of 1 + this
    augment.STRETCH = 0.25  # and aspect ratios
    augment.LIGHT = 0.4  # and exposure and contrast
    augment.STITCH = 0.35  # the chance that a crop is joined from two images of one class

    cfg.DATASETS.EXCLUDE_CLASSES = ()  # left out of training, as the novel classes are in base training
    cfg.DATASETS.UNLABELLED = ""  # a folder of images for self-training
    self_label = cfg.SOLVER.SELF_LABEL = CfgNode()
    self_label.AT = (0.4, 0.7)  # the shares of the run at which the model labels what has no box
    self_label.SHARE = 0.6  # a new box needs this share of its class's usual best score
    self_label.UNLABELLED_SHARE = 0.8  # and this share on an unlabelled image
    self_label.LEAST_SCORE = 0.15

    cfg.TEST.VOTE_IOU = 0.6  # each kept box becomes the weighted mean of those that overlap it this much. 0: off
    cfg.TEST.FLIPS = False  # also predict on the three mirror images: four times the work
