"""The detector's config keys, and their limits."""

from detectron2.config import CfgNode

from . import modeling  # noqa: F401  # registers the backbones and heads
from .core.engine.config import Overrides, Request, read_request, recipe_path
from .core.engine.patch_features import BLOCKS_LIMIT, patch_feature_config
from .core.engine.trainer_config import TRAINER_LIMITS, add_trainer_config
from .core.io.files import PathLike
from .core.limits import SHARE, TEXT, Limit, above, below, list_of, number, one_of, whole, zero_or
from .deploy.settings import SETTING_LIMITS, TASK
from .deploy.tiling import ALIGNMENT
from .modeling.backbone import STAGES
from .modeling.exchange import LEVELS_CROSSED
from .modeling.wtconvnext import VARIANTS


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
    cfg.MODEL.DENSE.FALSE_ALARM_WEIGHT = 12.0  # of a further loss on the highest scores in a good part

    # The good-parts model. It is fitted wherever the data has at least 10 confirmed good images.
    good = cfg.MODEL.GOOD_PARTS = patch_feature_config()  # BACKBONE, PRETRAINED and BLOCKS
    good.ENABLED = True
    good.PATCHES = 400  # for a picture of 100,000 pixels, and more for a larger one. Raise it for tiny defects
    good.CENTRES = 600  # of each of the five folds
    good.STOP_SHARE = 0.0  # of unseen good images that the default thresholds stop. 0: from the data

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
    cfg.DATASETS.GOOD = ""  # for tools/train_net.py: a folder of confirmed good images
    cfg.DATASETS.RULES = ""  # a file of acceptance rules, which the run stores
    cfg.DATASETS.UNLABELLED = ""  # a folder of images for self-training
    self_label = cfg.SOLVER.SELF_LABEL = CfgNode()
    self_label.AT = (0.4, 0.7)  # the shares of the run at which the model labels what has no box
    # With unlabelled images, a derived run is so many times as long. Above 1, its first part is a whole run by itself,
    # so that a finished model labels them. With SOLVER.RESTARTS, AT counts within the first round.
    self_label.UNLABELLED_LENGTH = 1.0
    self_label.COMPLETE = True  # label the defects with no box on partly labelled images too
    self_label.SHARE = 0.6  # a new box needs this share of its class's usual best score
    self_label.UNLABELLED_SHARE = 0.75  # and this share on an unlabelled image
    self_label.LEAST_SCORE = 0.15

    # At the same points it looks for its false alarms on good parts, which then come this many times as often.
    cfg.SOLVER.FALSE_ALARM_REPEATS = 4
    cfg.SOLVER.FEWEST_ITERS_WITH_GOOD_PARTS = 0  # they take a quarter of the draws, and false alarms fade slowly

    cfg.TEST.VOTE_IOU = 0.6  # each kept box becomes the weighted mean of those that overlap it this much. 0: off
    cfg.TEST.FLIPS = False  # also predict on the three mirror images: four times the work
    cfg.TEST.MIRROR_ZOOMS = ()  # three factors by which those are resized, so that defects are seen at several sizes


_COUNT, _WIDTH, _STAGES = whole(1, 100_000), whole(1, 16384), list_of(TEXT)
_POSITIVE_BY_LEVEL = list_of(list_of(above(0), 1))
_BOX_WEIGHTS = list_of(above(0), 4, 4)

DETECTION_LIMITS = TRAINER_LIMITS | {
    "MODEL.WTCONVNEXT.VARIANT": one_of(*VARIANTS),
    "MODEL.WTCONVNEXT.LEVELS": list_of(whole(0, 8), 4, 4),
    "MODEL.WTCONVNEXT.SPATIAL_KERNEL_SIZE": Limit(lambda size: size in range(1, 32, 2), "an odd number up to 31"),
    "MODEL.WTCONVNEXT.OUT_FEATURES": list_of(one_of(*STAGES), 1),
    "MODEL.EXCHANGE.MODE": one_of(*LEVELS_CROSSED, "none"),
    "MODEL.EXCHANGE.STAGES": list_of(whole(1, 4)),
    "MODEL.EXCHANGE.STRENGTH": SHARE,
    "MODEL.PROSL.LOSS": one_of("prosl", "cosine", "none"),
    "MODEL.PROSL.WEIGHT": number(0),
    "MODEL.PROSL.TEMPERATURE": above(0),
    "MODEL.PROSL.BETAS": list_of(SHARE, 2, 2),
    "MODEL.DENSE.UNSURE_WEIGHT": SHARE,
    "MODEL.DENSE.FALSE_ALARM_WEIGHT": number(0),
    "MODEL.BACKBONE.FREEZE_AT": whole(0, 5),
    "MODEL.FPN.IN_FEATURES": _STAGES,
    "MODEL.FPN.OUT_CHANNELS": _WIDTH,
    "MODEL.ANCHOR_GENERATOR.SIZES": _POSITIVE_BY_LEVEL,
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": _POSITIVE_BY_LEVEL,
    "MODEL.RPN.IN_FEATURES": _STAGES,
    **{f"MODEL.RPN.{when}_NMS_TOPK_{use}": _COUNT for when in ("PRE", "POST") for use in ("TRAIN", "TEST")},
    "MODEL.RPN.BATCH_SIZE_PER_IMAGE": _COUNT,
    "MODEL.RPN.POSITIVE_FRACTION": above(0, 1),
    "MODEL.RPN.IOU_THRESHOLDS": list_of(above(0, 1), 1),
    "MODEL.RPN.NMS_THRESH": SHARE,
    "MODEL.RPN.LOSS_WEIGHT": number(0),
    "MODEL.RPN.BBOX_REG_WEIGHTS": _BOX_WEIGHTS,
    "MODEL.PROPOSAL_GENERATOR.MIN_SIZE": number(0, 32),
    "MODEL.ROI_HEADS.IN_FEATURES": _STAGES,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": _COUNT,
    "MODEL.ROI_HEADS.POSITIVE_FRACTION": above(0, 1),
    "MODEL.ROI_HEADS.IOU_THRESHOLDS": list_of(above(0, 1), 1),
    "MODEL.ROI_HEADS.COSINE_SCALE": number(0, 1000),
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": SETTING_LIMITS["least_score"],
    "MODEL.ROI_HEADS.NMS_THRESH_TEST": SETTING_LIMITS["nms_overlap"],
    "MODEL.ROI_BOX_HEAD.FC_DIM": _WIDTH,
    "MODEL.ROI_BOX_HEAD.CONV_DIM": _WIDTH,
    "MODEL.ROI_BOX_HEAD.NUM_FC": whole(0, 16),
    "MODEL.ROI_BOX_HEAD.NUM_CONV": whole(0, 16),
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": whole(1, 56),
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": whole(0, 16),
    "MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": _BOX_WEIGHTS,
    "MODEL.GOOD_PARTS.BLOCKS": BLOCKS_LIMIT,
    "MODEL.GOOD_PARTS.PATCHES": whole(16, 20_000),
    "MODEL.GOOD_PARTS.CENTRES": whole(8, 10_000),
    "MODEL.GOOD_PARTS.STOP_SHARE": number(0, 0.5),
    "SOLVER.FALSE_ALARM_REPEATS": whole(1, 100),
    "SOLVER.FEWEST_ITERS_WITH_GOOD_PARTS": whole(0),
    "INPUT.SCALE": zero_or(SETTING_LIMITS["scale"]),
    "INPUT.CROP_SIZE": zero_or(whole(64, 4096, ALIGNMENT)),
    "INPUT.TILE_SIZE": SETTING_LIMITS["tile_size"],
    "INPUT.PARTIAL_LABELS": one_of("auto", "yes", "no"),
    "INPUT.AUGMENT.TRANSPOSE": SHARE,
    "INPUT.AUGMENT.ZOOM": number(0, 8),
    "INPUT.AUGMENT.STRETCH": number(0, 8),
    "INPUT.AUGMENT.LIGHT": number(0, 8),
    "INPUT.AUGMENT.STITCH": SHARE,
    "SOLVER.SELF_LABEL.AT": list_of(below(1)),
    "SOLVER.SELF_LABEL.UNLABELLED_LENGTH": number(1, 100),
    "SOLVER.SELF_LABEL.SHARE": number(0),
    "SOLVER.SELF_LABEL.UNLABELLED_SHARE": number(0),
    "SOLVER.SELF_LABEL.LEAST_SCORE": SHARE,
    "TEST.VOTE_IOU": SETTING_LIMITS["vote_overlap"],
    "TEST.MIRROR_ZOOMS": SETTING_LIMITS["mirror_zooms"],
    "TEST.DETECTIONS_PER_IMAGE": SETTING_LIMITS["most_boxes"],
}


def detection_request(recipe: PathLike, overrides: Overrides = None) -> Request:
    """`recipe` is a shipped recipe's name, or a YAML file."""
    return read_request(add_cwcn_config, DETECTION_LIMITS, recipe_path(TASK, recipe), overrides)
