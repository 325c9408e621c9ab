"""UDCL's eq. 5 rewards spots, which a score hides. This looks at the picture, and needs the real VGG-16."""

import numpy as np
import pytest
import torch
from scipy.ndimage import median_filter

from napari_lowlight import LowlightError
from napari_lowlight.models.vgg import VGG
from napari_lowlight.samples import darken, shipped
from napari_lowlight.training import losses
from napari_lowlight.training.config import UDCL_PAPER_WEIGHTS, make_config
from napari_lowlight.training.recipes.udcl import VGG_TAPS


@pytest.fixture(scope="module")
def vgg():
    try:
        return VGG("vgg16", VGG_TAPS["vgg16"], None, "udcl")
    except LowlightError as error:
        pytest.skip(str(error))


def spotted_share(picture, truth):
    """Of the pixels, those whose error stands out from that around them by a quarter of white."""
    error = picture.astype(float) - truth
    return (np.abs(error - median_filter(error, (7, 7, 1))).max(2) > 64).mean()


def best_picture(config, truth, vgg):
    """What a generator that could paint anything would make of a perfect result, under eq. 5 and both identities."""
    photo = shipped("astronaut.png")  # a generator is not told which of the well-lit images it will be compared with
    others = [photo[y : y + 32, x : x + 32] for y in range(0, 480, 96) for x in range(0, 480, 96)]
    right, normal, low = (
        torch.tensor(np.stack(images) / 255).float().permute(0, 3, 1, 2)
        for images in ([truth], others, [darken(truth)])
    )
    picture, near, far = right.clone().requires_grad_(), vgg(normal), vgg(low)
    for _ in range(40):
        loss = config.pixel_contrast_weight * losses.pixel_contrast(vgg(picture), near, far)
        loss = loss + config.identity_weight * losses.identity(picture, right)
        loss = loss + config.darkened_identity_weight * losses.reconstruction(picture, right, config.ssim_weight)
        picture.data -= 0.02 * torch.autograd.grad(loss, picture)[0].sign()
    return picture.detach()[0].permute(1, 2, 0).numpy().clip(0, 1) * 255


@pytest.mark.parametrize(("photo", "top", "left"), [("coffee.png", 300, 500), ("chelsea.png", 200, 380)])
def test_spots_pay_at_the_papers_weight_and_not_at_the_default(photo, top, left, vgg):
    truth = shipped(photo)[top : top + 32, left : left + 32]  # wood, and a smooth wall
    papers = make_config("udcl", pixel_contrast_weight=UDCL_PAPER_WEIGHTS["pixel_contrast_weight"])
    assert spotted_share(best_picture(papers, truth, vgg), truth) > 0
    assert np.abs(best_picture(make_config("udcl"), truth, vgg) - truth).max() < 16
