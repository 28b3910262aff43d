"""The classifier's config keys, and their limits."""

from detectron2.config import CfgNode

from cwcn.core.engine.patch_features import BLOCKS_LIMIT, patch_feature_config
from cwcn.core.engine.trainer_config import TRAINER_LIMITS, add_trainer_config
from cwcn.core.limits import SHARE, TEXT, above, below, list_of, number, one_of, whole, zero_or

from . import modeling  # noqa: F401  # registers the backbone and the classifier
from .deploy.grader import SETTING_LIMITS


def add_quality_config(cfg: CfgNode) -> None:
    """Add tpl_quality's keys to a Detectron2 config, and register its components."""
    add_trainer_config(cfg)
    quality = cfg.QUALITY = CfgNode()
    quality.WORKFLOW = "train"  # what tools/train_net.py does: train, add_class, adapt or novelty
    quality.NUM_CLASSES = 0  # set from the data
    quality.NUM_GEOMETRIES = 1  # set from the data: each adaptation with labelled shots adds one
    # The classes whose verdict is OK, in any letter case. All others are NG.
    quality.GOOD_CLASSES = ("good", "ok", "pass", "normal")
    quality.REVIEW_BELOW = 0.6  # a less confident image is REVIEW
    # What it must be confident of: its "class", or only its "verdict", which adds up the good or the bad classes.
    quality.REVIEW_BY = "class"

    # PatchClassifier, the default recipe's network.
    patches = quality.PATCHES = patch_feature_config()  # BACKBONE, PRETRAINED and BLOCKS
    patches.HEADS = 8  # they are averaged, and each trains without its own share of the images
    patches.WIDTH = 16  # of a head's hidden layer
    patches.SCORES = 8  # that a head gives each patch
    patches.TOP_SHARES = (0.01, 0.1)  # each score is averaged over these shares of the patches: its highest

    # QualityClassifier, the convolutional network of the other recipes. SIZE is for both.
    network = quality.NETWORK = CfgNode()
    network.BACKBONE = "resnet18.tv_in1k"  # a timm name
    network.PRETRAINED = "auto"  # "auto" (from the hub), a weights file, or "" for random weights
    network.STAGES = (4,)  # the stages that are pooled, from 1 (stride 4) to 4 (stride 32)
    network.SPP_LEVELS = (4, 2, 1)
    network.POOLING = ("avg",)  # avg, max or both
    network.WIDTH = 512  # of the feature processor. 0: there is none
    network.DROPOUT = 0.3
    network.SIZE = 0  # images are resized to this square. 0: from the images, 128 to 280
    quality.FROZEN = ()  # backbone parameters with any of these in their names do not learn

    quality.CONSISTENCY_WEIGHT = 0.1
    quality.LABEL_SMOOTHING = 0.0
    quality.BALANCED = False  # show every class equally often
    # A network memorises a small class and then seldom predicts it. Its logit gains this times log(1 / its share).
    quality.RARE_CLASS_BOOST = 0.0
    # The share of the logits that comes from a discriminant on the pooled features, and not from the trained head.
    quality.DISCRIMINANT_SHARE = 0.0
    quality.AUGMENT = CfgNode({"FLIP": True, "ZOOM": 0.15, "LIGHT": 0.25})
    # If a class has more images than this in a geometry, each gets one of its three mirror images. 0: all of them.
    quality.AUGMENT.ALL_FLIPS_UP_TO = 0

    # The images that a run folder carries, for each class.
    sample = quality.SAMPLE = CfgNode()
    sample.REHEARSAL = 200
    sample.CALIBRATION = 50
    sample.CALIBRATION_SHARE = 0.1
    sample.ALWAYS_TRAIN = 8  # so many of a class are never held out

    novelty = quality.NOVELTY = CfgNode()
    novelty.METHOD = "batch_mean"  # or "paper"
    novelty.FALSE_ALARM_RATE = 0.05
    # Images of one lot are alike, so the test is calibrated on runs of this many neighbours in file-name order.
    # Make it twice the number of one class's images in a lot; 1 treats every image as independent.
    novelty.RUN_LENGTH = 10

    add = quality.ADD_CLASS = CfgNode()
    add.REHEARSE = 0  # images of each old class. -1: as many as the new class has; 0: all that the run carries
    add.TWO_STAGES = False  # first the new head alone, and then everything at SECOND_LR
    add.HEAD_SHARE = 0.5  # the share of the run in which only the new head learns, at SOLVER.BASE_LR
    add.SECOND_LR = 5e-5

    adapt = quality.ADAPT = CfgNode()
    adapt.METHOD = "dann"  # dann, joint (lambda = 0), finetune, zero_shot or target_only
    adapt.LAMBDA = 1.0  # the reversed gradient's strength at the end of its ramp
    adapt.TARGET_WEIGHT = 0.5
    adapt.SOURCE = ""  # class folders of the source domain. "": the run's own sample
    adapt.UNLABELLED = ""  # a folder of unlabelled target images


NOVELTY_METHODS = ("batch_mean", "paper")
FALSE_ALARM_RATE = below(1, least=0.005)  # the bootstrap cannot show a smaller one

QUALITY_LIMITS = TRAINER_LIMITS | {
    "SOLVER.IMS_PER_BATCH": whole(2, 4096),  # BatchNorm needs two
    "QUALITY.WORKFLOW": one_of("train", "add_class", "adapt", "novelty"),
    "QUALITY.NUM_CLASSES": whole(0),
    "QUALITY.NUM_GEOMETRIES": whole(1),
    "QUALITY.REVIEW_BELOW": SETTING_LIMITS["review_below"],
    "QUALITY.REVIEW_BY": SETTING_LIMITS["review_by"],
    "QUALITY.PATCHES.BLOCKS": BLOCKS_LIMIT,
    "QUALITY.PATCHES.HEADS": whole(2, 64),
    "QUALITY.PATCHES.WIDTH": whole(1, 1024),
    "QUALITY.PATCHES.SCORES": whole(1, 256),
    "QUALITY.PATCHES.TOP_SHARES": list_of(above(0, 1), 1),
    "QUALITY.NETWORK.STAGES": list_of(whole(1, 4), 1),
    "QUALITY.NETWORK.SPP_LEVELS": list_of(whole(1, 16), 1),
    "QUALITY.NETWORK.POOLING": list_of(one_of("avg", "max"), 1),
    "QUALITY.NETWORK.WIDTH": whole(0, 16384),
    "QUALITY.NETWORK.DROPOUT": below(1),
    "QUALITY.NETWORK.SIZE": zero_or(SETTING_LIMITS["size"]),
    "QUALITY.FROZEN": list_of(TEXT),
    "QUALITY.CONSISTENCY_WEIGHT": number(0),
    "QUALITY.LABEL_SMOOTHING": below(1),
    "QUALITY.RARE_CLASS_BOOST": number(0, 10),
    "QUALITY.DISCRIMINANT_SHARE": SHARE,
    "QUALITY.AUGMENT.ZOOM": number(0, 8),
    "QUALITY.AUGMENT.LIGHT": number(0, 8),
    "QUALITY.AUGMENT.ALL_FLIPS_UP_TO": whole(0),
    "QUALITY.SAMPLE.REHEARSAL": whole(1),
    "QUALITY.SAMPLE.CALIBRATION": whole(0),
    "QUALITY.SAMPLE.CALIBRATION_SHARE": below(1),
    "QUALITY.SAMPLE.ALWAYS_TRAIN": whole(1),
    "QUALITY.NOVELTY.METHOD": one_of(*NOVELTY_METHODS),
    "QUALITY.NOVELTY.FALSE_ALARM_RATE": FALSE_ALARM_RATE,
    "QUALITY.NOVELTY.RUN_LENGTH": whole(1, 10_000),
    "QUALITY.ADD_CLASS.REHEARSE": whole(-1),
    "QUALITY.ADD_CLASS.HEAD_SHARE": SHARE,
    "QUALITY.ADD_CLASS.SECOND_LR": above(0, 10),
    "QUALITY.ADAPT.METHOD": one_of("dann", "joint", "finetune", "zero_shot", "target_only"),
    "QUALITY.ADAPT.LAMBDA": number(0),
    "QUALITY.ADAPT.TARGET_WEIGHT": number(0),
}
