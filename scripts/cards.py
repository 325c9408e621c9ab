"""The cards of the bundled models. A rebuild fills in what it was given."""

from dataclasses import replace

from napari_lowlight.models.store import Card

_RFR = Card(
    name="rfr-cl",
    summary="RFR (Fu et al. 2023) with contrastive decomposition.",
    data="{pairs} of the LOL training pairs (Wei et al. 2018). Its tone curve was fitted to LOL training "
    "pairs and to exposure brackets.",
    terms="BSD-3. LOL states no terms.",
    limits="It knows one camera and mostly indoor scenes. It is far slower than photo.",
)
CARDS = {
    "photo": Card(
        name="photo",
        summary="The fast default for photos: brightens and denoises.",
        data="{pairs} of the LOL training pairs (Wei et al. 2018), and {photos:,} views of photos from {folders},"
        " darkened by simulation.",
        terms="BSD-3. LOL states no terms; the photos are under CC0, CC BY, CC BY-SA and the Unsplash licence. "
        "docs/sources.md credits them.",
        limits="It changes tones and colours, so it is not for measurements. It can leave mottle in almost black "
        "areas, and smooth fine texture.",
    ),
    "fluorescence": Card(
        name="fluorescence",
        summary="Denoises measurements in their own units, with the help of neighbouring planes along Z or T.",
        data="{micrographs:,} views of micrographs, {stacks} of stacks, drawn volumes and {photos:,} views of "
        "photos, all with simulated noise, from {folders}; {pairs} pairs of W2S fields 1 to 75 (Zhou et al. "
        "2020).",
        terms="BSD-3. The training images have terms of their own (CC0, CC BY, CC BY-SA, BSD-3, MIT and Unsplash);"
        " W2S states none.",
        limits="Objects near the noise are blurred and lose light to their surroundings. Hot pixels and constant "
        "margins are left as they are. Denoised pixels are correlated, within a plane and between planes.",
    ),
    "rfr-cl": _RFR,
    "rfr-sd": replace(_RFR, name="rfr-sd", summary="RFR (Fu et al. 2023) with self-distillation."),
    "udcl": Card(
        name="udcl",
        summary="A compact UDCL-Transformer (Ma and Sun), trained without pairs.",
        data="{pairs} dark LOL images (Wei et al. 2018), well-lit LOL images of other scenes, and {photos:,} "
        "views of photos from {folders}. The loss used ImageNet's VGG-16. It trained on no pair, but the two"
        " constants of its tone curve were fitted to LOL training pairs and to exposure brackets.",
        terms="BSD-3. LOL states no terms; the photos are under CC0, CC BY, CC BY-SA and the Unsplash licence. "
        "docs/sources.md credits them.",
        limits="Very dark images keep some noise. Its quality comes from a fixed tone curve and from restoring "
        "simulated darkening; the paper's own losses have not been shown to help.",
    ),
}
