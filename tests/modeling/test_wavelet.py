import numpy as np
import pytest
import pywt
import torch

from cwcn.modeling import WTConv2d
from cwcn.modeling.exchange import LEVELS_CROSSED, Exchange
from cwcn.modeling.transforms import HAAR_GAIN, add_haar_merged, filter_bank, filter_merge, filter_split, haar_split
from tests.oracle import OracleWTConv


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def twins(**arguments):
    oracle, layer = OracleWTConv(6, **arguments), WTConv2d(6, 6, **arguments)
    for parameter in oracle.parameters():
        parameter.data.normal_(0, 0.4)
    layer.load_state_dict(oracle.state_dict())
    return oracle, layer


def test_haar_agrees_with_pywavelets_in_both_directions():
    x = torch.randn(2, 3, 8, 12)
    low, highs = pywt.dwt2(x.numpy(), "haar")
    expected = torch.from_numpy(np.concatenate([low, *highs], 1))
    torch.testing.assert_close(haar_split(x)[0] / HAAR_GAIN, expected)
    torch.testing.assert_close(add_haar_merged(torch.zeros_like(x), expected.clone()) / HAAR_GAIN, x)


@pytest.mark.parametrize("wavelet", ["db1", "db2", "sym4"])
def test_filters_agree_with_pywavelets(wavelet):
    x, trim = torch.randn(2, 3, 24, 28), pywt.Wavelet(wavelet).dec_len // 2 - 1
    analysis, synthesis = (filters.repeat(3, 1, 1, 1) for filters in filter_bank(wavelet))
    low, highs = pywt.dwt2(np.pad(x.numpy(), [(0, 0), (0, 0), (trim, trim), (trim, trim)]), wavelet, "zero")
    bands = filter_split(x, analysis)[0]
    torch.testing.assert_close(
        bands, torch.from_numpy(np.concatenate([low, *highs], 1))[..., trim:, trim:][..., :12, :14]
    )
    torch.testing.assert_close(filter_merge(bands, None, synthesis)[..., 6:-6, 6:-6], x[..., 6:-6, 6:-6])


@pytest.mark.parametrize("size", [(16, 16), (13, 9), (7, 20), (1, 1)])
@pytest.mark.parametrize(
    "arguments",
    [{"wt_levels": 1}, {"wt_levels": 5}, {"wt_levels": 2, "kernel_size": 3, "stride": 2, "bias": False},
     {"wt_levels": 2, "kernel_size": 7}, {"wt_levels": 2, "wt_type": "db2"}],
)  # fmt: skip
def test_layer_matches_the_oracle_in_values_and_gradients(size, arguments):
    x, results = torch.randn(2, 6, *size), []
    for module in twins(**arguments):
        given = x.clone().requires_grad_()
        y = module(given)
        y.sin().sum().backward()
        results.append({"y": y, "x": given.grad} | {name: value.grad for name, value in module.named_parameters()})
    torch.testing.assert_close(results[1], results[0], atol=2e-4, rtol=1e-4, check_stride=False)


def test_own_filters_equal_the_oracles():
    torch.testing.assert_close(dict(WTConv2d(6, 6).named_buffers()), dict(OracleWTConv(6).named_buffers()))


def test_bfloat16_stays_close():
    oracle, layer = twins(wt_levels=3)
    x = torch.randn(2, 6, 14, 14)
    with torch.autocast("cpu"):
        y = layer(x)
    assert y.dtype == torch.bfloat16
    assert (y - oracle(x)).norm() < 0.02 * y.float().norm()


def test_a_trace_holds_at_other_sizes():
    oracle, layer = twins(wt_levels=3)
    with torch.no_grad(), pytest.warns(torch.jit.TracerWarning):
        traced, x = torch.jit.trace(layer, torch.randn(1, 6, 16, 16)), torch.randn(1, 6, 13, 22)
    torch.testing.assert_close(traced(x), oracle(x), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_matches_the_oracle():
    oracle, layer = twins(wt_levels=3)
    x = torch.randn(2, 6, 13, 18)
    torch.testing.assert_close(layer.cuda()(x.cuda()).cpu(), oracle(x), atol=1e-2, rtol=1e-2)


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("levels", [2, 4])
@pytest.mark.parametrize("exchange", [None, *(Exchange(mode, into_b) for mode in LEVELS_CROSSED for into_b in (0, 1))])
def test_only_an_idle_wavelet_branch_is_skipped_and_outputs_and_gradients_stay(trained, levels, exchange):
    layer, x = WTConv2d(6, 6, wt_levels=levels, spatial_kernel_size=7), torch.randn(4, 6, 13, 18, requires_grad=True)
    layer.start_from(torch.randn(6, 1, 7, 7), torch.randn(6), 0.25)
    layer.wavelet_convs[1].weight.data[3, 0, 0, 0] += 0.01 * trained

    def output_and_gradient():
        y = layer(x, exchange)
        return y, *torch.autograd.grad(y.square().mean(), x)

    before = output_and_gradient()
    layer.skip_idle_branch()
    assert (layer.idle_gain is None) == trained
    torch.testing.assert_close(output_and_gradient(), before, atol=1e-4, rtol=1e-4)
