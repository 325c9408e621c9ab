"""Simulated pairs: underexposed photos and fluorescence. Images are (3, Y, X) float32 in [0, 1]."""

from typing import NamedTuple

import imagecodecs
import numpy as np
from numpy.random import Generator
from scipy import ndimage

Pair = tuple[np.ndarray, np.ndarray]
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class _Camera(NamedTuple):
    """A tone curve: `contrast` deepens the toe, and `shoulder` squeezes light from beyond white under it."""

    contrast: float
    shoulder: float

    def scene_of(self, photo: np.ndarray) -> np.ndarray:
        linear = _to_linear(_s_curve(photo, 1 / self.contrast))
        return linear / (1 - self.shoulder * linear)

    def develop(self, light: np.ndarray) -> np.ndarray:
        light = light.clip(0)
        return _s_curve(_to_srgb((light / (1 + self.shoulder * light)).clip(max=1)), self.contrast)


def to_grey(image: np.ndarray) -> np.ndarray:
    return np.tensordot(_LUMA, image, 1)[None].repeat(3, 0)


def darkened(photo: np.ndarray, rng: Generator, even: bool = False) -> Pair:
    """Underexpose a well-lit photo through a camera's tone curve, with shadows, lamps, noise and JPEG.

    `even` is for training without real pairs. It leaves out uneven light, which a network with no view of the
    scene answers with glows, and adds the crushed blacks that real pairs would otherwise teach.
    """
    grey = rng.random() < 0.12
    normal = _varied(to_grey(photo) if grey else photo, rng)
    if rng.random() < 0.12:
        return normal, normal
    camera = _Camera(1 + rng.uniform(0, 0.3) * (rng.random() < 0.6), rng.uniform(0.4, 0.92) * (rng.random() < 0.7))
    scene = camera.scene_of(normal)
    if rng.random() < 0.4:  # photos in collections are graded; straight from a camera they are harsher
        level = float(scene.mean()) + 1e-6
        scene = (scene / level) ** rng.uniform(1, 1.5) * (level * 2 ** rng.uniform(-0.3, 1))
        normal = camera.develop(scene)
    luma = np.tensordot(_LUMA, normal, 1)
    light = np.full_like(luma, 2 ** -(rng.random() ** (0.7 if even else 1.2) * 7.5))
    if not even and rng.random() < 0.2:
        uneven = np.exp(_field(luma.shape, rng.uniform(25, 70), rng) * rng.uniform(0.1, 0.6))
        light *= uneven / np.sqrt(uneven.max())
    if not even and rng.random() < 0.15:
        light *= (_blur(luma, rng.uniform(0.3, 2)) + 0.08) ** rng.uniform(0.3, 1.5)
    if rng.random() < 0.4:  # what is white in the photo was brighter than white in the scene
        light *= 1 + rng.uniform(1, 4) ** 2 * np.clip((luma - 0.92) / 0.08, 0, 1) ** 2
    exposed = scene * light
    exposed *= max(1, 1e-3 * camera.contrast**4 / (float(exposed.clip(max=1).mean()) + 1e-6))
    crushed = rng.uniform(0, 0.3) * min(float(exposed.mean()), 0.003) if even and rng.random() < 0.7 else 0
    low = camera.develop(_with_sensor_noise(exposed, grey, rng) - crushed)
    if rng.random() < 0.9:
        coded = np.rint(np.moveaxis(low, 0, -1) * 255).astype(np.uint8, order="C")
        if rng.random() < 0.3:
            coded = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(coded, level=int(rng.integers(70, 99))))
        low = np.moveaxis(coded, -1, 0).astype(np.float32, order="C") / 255
    return low, normal


def _varied(photo: np.ndarray, rng: Generator) -> np.ndarray:
    """Scenes that collections of good photos lack: fog and walls, night skies, low-key exposures."""
    if rng.random() < 0.05:
        photo = photo + (photo.mean((1, 2), keepdims=True) - photo) * rng.uniform(0.6, 1)
    if rng.random() < 0.15:
        shapes = _field(photo.shape[1:], rng.uniform(20, 60), rng) + 2 * (photo.mean(0) - photo.mean())
        photo = photo * np.clip((shapes - rng.uniform(-0.7, 0.6)) * rng.uniform(2, 30), rng.uniform(0, 0.04), 1)
    if rng.random() < 0.1:
        photo = photo * rng.uniform(0.3, 1)
    return photo


def _with_sensor_noise(exposed: np.ndarray, grey: bool, rng: Generator) -> np.ndarray:
    photons = 10 ** rng.uniform(0.6, 3.8) / (float(exposed.clip(max=1).mean()) + 1e-6)
    noise = _blur(rng.standard_normal(exposed.shape, np.float32), rng.uniform(0.2, 0.8))
    shared = noise.mean(0, keepdims=True)  # demosaicing spreads colour noise further than grey noise
    noise = shared if grey else shared + _blur(noise - shared, rng.uniform(0.2, 1.6) ** 2 / 1.6)
    return exposed + noise * np.sqrt(exposed * photons + rng.uniform(0, 2.5) ** 2) / (photons * float(noise.std()))


def fluorescence(texture: np.ndarray, rng: Generator) -> Pair:
    """Cells, filaments and spots on a dark ground, counted in photons. Both images stay linear."""
    grey = texture.mean(0)
    shape = grey.shape
    cells = (np.tanh((_field(shape, rng.uniform(5, 30), rng) - rng.uniform(-0.5, 1.3)) * rng.uniform(1.5, 10)) + 1) / 2
    granules = np.exp(_field(shape, rng.uniform(0.8, 4), rng) * rng.uniform(0, 0.6))
    clean = cells * grey**2 * granules * rng.random() + 1e-4
    if rng.random() < 0.5:
        for sigma in (rng.uniform(4, 12), rng.uniform(8, 25)):
            clean += cells * np.exp(-((_field(shape, sigma, rng) * sigma) ** 2)) * rng.random()
    if rng.random() < 0.5:
        spots = (rng.random(shape) < 10 ** rng.uniform(-3.7, -1.7)) * rng.random(shape)
        clean += spots * rng.uniform(0, 25) * (cells + rng.random() ** 4)
    if rng.random() < 0.2:
        clean = grey**2.2 + 1e-4
    clean = _blur(clean, rng.uniform(0.4, 2)) + _blur(clean, rng.uniform(4, 15)) * rng.random() ** 2
    clean = np.clip(
        clean / ndimage.uniform_filter(clean, 3).max() * rng.uniform(0.7, 1.3) + rng.random() ** 2 / 10, 0, 1
    )
    photons = 10 ** rng.uniform(0.6, 3)
    noise = (rng.poisson(clean * photons) + rng.normal(0, rng.random() ** 2 * 2.5, shape)) / photons - clean
    noisy = clean + (_blur(noise, rng.uniform(0.2, 0.7)) if rng.random() < 0.25 else noise)
    if rng.random() < 0.4:
        noisy = np.rint(noisy * 255).clip(0) / 255
    scale = 2 ** -(rng.random() ** 2 * 2.5) / (np.ptp(noisy) + 1e-3)
    low, normal = (
        ((image - noisy.min()) * scale).clip(0).astype(np.float32)[None].repeat(3, 0) for image in (noisy, clean)
    )
    return low, normal


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma, truncate=2.5, axes=(-2, -1))


def _field(shape: tuple[int, ...], sigma: float, rng: Generator) -> np.ndarray:
    """Smooth noise with a mean of 0 and a deviation of 1."""
    spectrum = np.fft.rfft2(rng.standard_normal(shape, np.float32))
    spectrum[0, 0] = 0
    field = np.fft.irfft2(ndimage.fourier_gaussian(spectrum, min(sigma, min(shape) / 3), n=shape[1]), shape)
    return (field / (field.std() + 1e-12)).astype(np.float32)


def _s_curve(coded: np.ndarray, contrast: float) -> np.ndarray:
    """A camera's toe and shoulder. The reciprocal contrast undoes it."""
    if contrast == 1:
        return coded
    coded = coded.clip(0, 1)
    raised = coded**contrast
    return raised / (raised + (1 - coded) ** contrast)


def _to_linear(coded: np.ndarray) -> np.ndarray:
    return np.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
