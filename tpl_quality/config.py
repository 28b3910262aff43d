"""The classifier's config keys."""

from detectron2.config import CfgNode

from cwcn.core.engine.config import add_trainer_config

from . import modeling  # noqa: F401  # registers the backbone and the classifier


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

    network = quality.NETWORK = CfgNode()
    network.BACKBONE = "resnet18.tv_in1k"  # a timm name
    network.PRETRAINED = "auto"  # "auto" (from the hub), a weights file, or "" for random weights
    network.STAGES = (4,)  # the stages that are pooled, from 1 (stride 4) to 4 (stride 32)
    network.SPP_LEVELS = (4, 2, 1)
    network.POOLING = ("avg",)  # avg, max or both
    network.WIDTH = 512
    network.DROPOUT = 0.3
    network.SIZE = 0  # images are resized to this square. 0: from the images, 128 to 256
    quality.FROZEN = ()  # backbone parameters with any of these in their names do not learn

    quality.CONSISTENCY_WEIGHT = 0.1
    quality.LABEL_SMOOTHING = 0.0
    quality.BALANCED = False  # show every class equally often
    # A network memorises a small class and then seldom predicts it. Its logit gains this times log(1 / its share).
    quality.RARE_CLASS_BOOST = 0.0
    # The share of the logits that comes from a discriminant on the pooled features, and not from the trained head.
    quality.DISCRIMINANT_SHARE = 0.0
    quality.AUGMENT = CfgNode({"FLIP": True, "ZOOM": 0.15, "LIGHT": 0.25})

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
    add.HEAD_SHARE = 0.5  # the share of the run in which only the new head learns, at SOLVER.BASE_LR
    add.SECOND_LR = 5e-5

    adapt = quality.ADAPT = CfgNode()
    adapt.METHOD = "dann"  # dann, joint (lambda = 0), finetune, zero_shot or target_only
    adapt.LAMBDA = 1.0  # the reversed gradient's strength at the end of its ramp
    adapt.TARGET_WEIGHT = 0.5
    adapt.SOURCE = ""  # class folders of the source domain. "": the run's own sample
    adapt.UNLABELLED = ""  # a folder of unlabelled target images
