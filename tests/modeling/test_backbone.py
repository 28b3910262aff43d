import pytest
import timm
import torch
from detectron2.config import get_cfg
from detectron2.modeling import build_backbone

import cwcn
from cwcn import UserError, add_cwcn_config
from cwcn.core.engine.gelu import Gelu, use_fast_gelu
from cwcn.core.runs.weights import load_whole
from cwcn.modeling import Exchange, WTConv2d, WTConvNeXt
from cwcn.modeling.pretrained import convert_weights, describe_weights
from cwcn.modeling.wtconvnext import VARIANTS
from tests.oracle import OracleWTConv, oracle_network


def with_real_scales(network):
    """From random weights, the 1e-6 layer scale would hide every block."""
    torch.manual_seed(0)
    for name, parameter in network.named_parameters():
        if name.endswith("gamma") or "conv_dw" in name:
            parameter.data.normal_(0, 0.3)
    return network.eval()


def load_converted(network, donor):
    load_whole(network, convert_weights(network, donor.state_dict(), 0.5), "test")


def stage_outputs(reference, x):
    x, outputs = reference.stem(x), []
    for stage in reference.stages:
        outputs.append(x := stage(x))
    return outputs


@pytest.mark.parametrize("size", [(64, 64), (100, 76)])
def test_converted_backbone_reproduces_convnext(size):
    convnext, network = with_real_scales(timm.create_model("convnext_atto")), WTConvNeXt("atto", spatial_kernel_size=7)
    load_converted(network, convnext)
    x = torch.randn(2, 3, *size)
    torch.testing.assert_close(network.eval()(x), stage_outputs(convnext, x), atol=1e-4, rtol=1e-3)
    network.exchange = "3level"
    assert not torch.allclose(network.train()(x)[2], network.eval()(x)[2], atol=1e-3), (
        "the exchange must be real at once"
    )


def test_a_wtconvnext_checkpoint_loads_and_describes_itself():
    reference = with_real_scales(oracle_network("tiny"))
    expected = {"VARIANT": "tiny", "SPATIAL_KERNEL_SIZE": 5, "LEVELS": (5, 4, 3, 2)}
    assert describe_weights(reference.state_dict(), "test") == expected
    network, x = WTConvNeXt("tiny").eval(), torch.randn(1, 3, 64, 64)
    load_converted(network, reference)
    torch.testing.assert_close(network(x), stage_outputs(reference, x), atol=1e-3, rtol=1e-3)


def test_weights_of_another_size_are_refused():
    with pytest.raises(UserError, match="do not fit"):
        load_converted(WTConvNeXt("toy"), timm.create_model("convnext_atto"))


@pytest.mark.parametrize("variant", ["atto", "tiny", "small", "base"])
def test_variants_have_convnexts_shapes(variant):
    with torch.device("meta"):
        state = timm.create_model(VARIANTS[variant].convnext).state_dict()
    assert describe_weights(state, "test") == {"VARIANT": variant}


@pytest.mark.parametrize("into_b", [True, False])
@pytest.mark.parametrize(("mode", "crossed"), [("3level", 3), ("direct", 1)])
def test_exchange_replaces_the_right_bands_in_the_right_direction(mode, crossed, into_b):
    oracle, layer = with_real_scales(OracleWTConv(4, wt_levels=4)), WTConv2d(4, 4, wt_levels=4)
    layer.load_state_dict(oracle.state_dict())
    x = torch.randn(4, 4, 19, 16, requires_grad=True)
    donors, receivers = ([0, 1], [2, 3]) if into_b else ([2, 3], [0, 1])
    expected = oracle(x, lambda high, level: high[donors * 2] if level < crossed else high)
    y = layer(x, Exchange(mode, into_b))
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(y[donors], layer(x)[donors])
    (gradient,) = torch.autograd.grad(y[receivers[0]].square().sum(), x)
    assert gradient[donors[0]].any(), "the donor is not detached"
    assert not gradient[donors[1]].any(), "other pairs are untouched"


def test_style_transfer_gives_the_donors_bands_the_receivers_statistics():
    bands = torch.randn(2, 8, 6, 6) * torch.tensor([1.0, 5.0]).view(2, 1, 1, 1) + 2
    result = Exchange("style", into_b=True)(bands, 0)
    assert torch.equal(result[0], bands[0]) and torch.equal(result[1, :2], bands[1, :2])
    torch.testing.assert_close(torch.std_mean(result[1, 2:], (1, 2)), torch.std_mean(bands[1, 2:], (1, 2)))
    assert torch.corrcoef(torch.stack([result[1, 5].flatten(), bands[0, 5].flatten()]))[0, 1] > 0.999
    assert Exchange("style", into_b=True)(bands, 1) is bands


def test_blocks_take_turns_across_stages():
    network, seen = WTConvNeXt("toy", exchange="3level"), []
    for module in network.modules():
        if isinstance(module, WTConv2d):
            module.register_forward_pre_hook(lambda _, given: seen.append(given[1] and given[1].into_b))
    network(torch.randn(2, 3, 32, 32))
    assert seen == [None, True, False, True, None]  # the depths are 1, 1, 2, 1


@pytest.mark.parametrize("mode", ["3level", "direct", "style"])
def test_an_image_paired_with_itself_equals_inference(mode):
    network, x = with_real_scales(WTConvNeXt("toy", exchange=mode)), torch.randn(1, 3, 96, 64)
    alone = network(x)
    torch.testing.assert_close(
        network.train()(x.repeat(2, 1, 1, 1)), [f.repeat(2, 1, 1, 1) for f in alone], atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("name", "outputs"), [("build_wtconvnext_backbone", ["stage4"]), ("build_wtconvnext_fpn_backbone", ["p4", "p5"])]
)
def test_registered_backbones_cross_only_when_the_loader_pairs(name, outputs):
    cfg = get_cfg()
    add_cwcn_config(cfg)
    cfg.merge_from_list(["MODEL.BACKBONE.NAME", name, "MODEL.FPN.IN_FEATURES", ["stage3", "stage4"]])
    cfg.MODEL.WTCONVNEXT.update(VARIANT="toy", PRETRAINED="")
    for pairs, mode in ((False, None), (True, "3level")):
        cfg.DATALOADER.PAIRS = pairs
        backbone = build_backbone(cfg)
        assert [m.exchange for m in backbone.modules() if isinstance(m, WTConvNeXt)] == [mode]
        assert list(backbone(torch.randn(2, 3, 64, 64))) == outputs


def test_the_fast_gelu_changes_no_value_or_gradient_of_a_timm_network():
    network = timm.create_model("convnext_atto").to(memory_format=torch.channels_last)
    x, results = torch.randn(2, 3, 64, 96).contiguous(memory_format=torch.channels_last).requires_grad_(), []
    for block in network.modules():
        if getattr(block, "gamma", None) is not None:
            torch.nn.init.ones_(block.gamma)  # the usual 1e-6 would hide the activations
    for _ in range(2):
        y = network(x)
        results.append((y, torch.autograd.grad(y.square().sum(), x)))
        use_fast_gelu(network)
    assert sum(isinstance(layer, Gelu) for layer in network.modules()) == 12
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_building_downloads_nothing_and_no_backbone_runs_without_its_weights(monkeypatch):
    published, fetched = timm.create_model("convnext_atto").state_dict(), []
    monkeypatch.setattr("cwcn.modeling.pretrained.published_weights", lambda *_: fetched.append(1) or published)
    cfg = get_cfg()
    add_cwcn_config(cfg)
    cfg.MODEL.BACKBONE.NAME = "build_wtconvnext_backbone"
    asked, run, restored = (build_backbone(cfg) for _ in range(3))
    assert not fetched
    cwcn.load_pretrained(asked)
    restored.load_state_dict(asked.state_dict())
    for backbone in (asked, run, restored):
        backbone(torch.zeros(2, 3, 32, 32))
        assert torch.equal(backbone.network.stem[0].weight, published["stem.0.weight"])
    assert len(fetched) == 2
