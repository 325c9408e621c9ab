"""Each loss against values worked out by hand."""

from math import exp, log, sqrt

import pytest
import torch
from skimage.metrics import structural_similarity
from torch import tensor

from napari_lowlight.training import losses


def flat(value):
    return torch.full((1, 3, 16, 16), value)


def test_ssim_equals_scikit_images():
    a, b = torch.rand(2, 1, 3, 24, 30, generator=torch.Generator().manual_seed(0))
    b = (a + b) / 2
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 0}
    assert losses.ssim(a, b).item() == pytest.approx(
        structural_similarity(a[0].numpy(), b[0].numpy(), **options), abs=1e-4
    )


def test_rfr_eq_9():
    similarity = (2 * 0.2 * 0.4 + 1e-4) / (0.2**2 + 0.4**2 + 1e-4)
    expected = 0.2 * sqrt(0.2**2 + 1e-6) + 0.8 * (1 - similarity)
    assert losses.reconstruction(flat(0.2), flat(0.4)).item() == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize("alike", [None, 0.0, 0.75, 1.0])
def test_rfr_eq_6(alike):
    features = tensor([[3.0, 0], [0, 5]])  # normalised, the negative lies at a squared distance of 2
    similarity = None if alike is None else tensor([[1, alike], [alike, 1]])
    expected = log(1 + (1 - (alike or 0)) * exp(-2 / 0.5))
    assert losses.wnt_xent(features, features, similarity, 0.5).item() == pytest.approx(expected, abs=1e-6)


def test_rfr_eq_7_leaves_the_teacher_alone():
    student, teacher = tensor([1.0, 2], requires_grad=True), tensor([0.0, 5], requires_grad=True)
    loss = losses.distillation([student], [teacher])
    loss.backward()
    assert (loss.item(), teacher.grad, student.grad.tolist()) == ((1 + 9) / 2, None, [1, -3])


@pytest.mark.parametrize(("fraction", "expected"), [(0, 10), (1 / 3, 8), (0.5, 6), (1, 2)])
def test_rfr_eq_8(fraction, expected):
    assert losses.progressive_mix(tensor(2.0), tensor(10.0), fraction).item() == pytest.approx(expected)


def test_an_error_counts_more_in_the_shadows():
    assert losses.shadow_error(flat(0.03), flat(0.0)).item() == pytest.approx(0.2 - 0.1)
    assert losses.shadow_error(flat(0.63), flat(0.6)).item() == pytest.approx(0.8 - sqrt(0.61), abs=1e-6)


def test_the_perceptual_loss_is_relative_to_each_layer():
    assert losses.perceptual([flat(3.0), flat(10.0)], [flat(2.0), flat(40.0)]).item() == pytest.approx(0.625)


def test_udcl_eq_3_and_4():
    fake, real = tensor([0.5, 0]), tensor([1.0, 0.5])
    assert losses.generator_loss(fake).item() == (0.25 + 1) / 2
    assert losses.critic_loss(real, fake).item() == 0.25 / 2 + 0.25 / 2


def test_udcl_eq_5():
    enhanced, normal, low = ([tensor([value])] * 5 for value in (3.0, 4.0, 1.0))
    expected = (1 / 32 + 1 / 16 + 1 / 8 + 1 / 4 + 1) * (1 / 2)
    assert losses.pixel_contrast(enhanced, normal, low).item() == pytest.approx(expected, abs=1e-5)


def test_udcl_eq_6_and_7():
    keys, queries = tensor([[[1.0, 0], [0, 2]]]), tensor([[[4.0, 3], [1, 1]]])
    expected = (log(1 + exp((0.6 - 0.8) / 0.07)) + log(2)) / 2
    assert losses.patch_nce(queries, keys).item() == pytest.approx(expected, abs=1e-5)


def test_udcl_eq_8():
    assert losses.identity(tensor([0.0, 1]), tensor([0.25, 0.5])).item() == 0.375
