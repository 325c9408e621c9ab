"""Every number that decides how bright a picture becomes. Brightness runs from 0 to 1, and a pair is a soft limit."""

# The meter
METER_REACH = (-0.1, 0.2)  # how far below and above the average a scene may be judged
WELL_LIT = (0.28, 0.4)  # a picture whose mean is above this is left alone
MOST_GAIN = 256.0

# What is black: darker than both of these
BRIGHT_QUANTILE, BLACK_SHARE = 0.95, 0.1  # of the scene's bright parts
BLACK_LEVEL = 5 / 255
BLACKNESS = (0.5, 1)  # in black levels
BACKDROP = (0.25, 0.52)  # from this share of the frame it is a sky or a backdrop, which does not count
NEUTRAL_BACKDROP = (0, 0.5)  # once it counts this much less, it loses its colour
COLOURLESS = (0.75, 1.5)  # up to this many black levels
SILHOUETTES = 0.3  # against glare, this much more of it may be part of the scene

# Pure noise and flat fields are not lifted. A scene has cells that resemble those nearby, or a coarse texture.
RESEMBLANCE, CONTRAST = (0.08, 0.2), (0.005, 0.02)
TEXTURE, TEXTURE_LEVEL = (0.1, 0.15), (0.03, 0.06)

# Shadows
LIGHTS_QUANTILE, LIGHTS = 0.99, (0.38, 0.65)  # a scene with parts this bright is not evenly underexposed
UNEVEN = (2.5, 4.5)  # if they are this many times as bright as its dark part
LIFTED_TO = {0.25: 0.18, 0.5: 0.35}  # then these quantiles of what is not black are to reach these values
BACKLIT = (0.2, 0.25)  # with a median below this, even if the mean is that of a well-lit picture
LAMPS_QUANTILE, LAMPS = 0.998, (0.45, 0.65)  # a scene with even a few cells this bright is a night, not a mistake
MOST_NIGHT_GAIN, SHADOWS_FOR_LAMPS = 9.0, 0.15
GLARE = (0.6, 0.7)  # the meter learned from underexposed rooms, so with cells this bright only its average counts
DARK_QUANTILE = 0.35  # of what is not black: the gain is whole below it
HELD = 0.6  # and with full shadows, it has fallen to 1 here
EDGE_SIGMA, EDGE_VARIANCE = 2.0, 0.08  # the guided filter's radius in cells, and what it takes for an edge
LIGHT_FLOOR = 0.02  # keeps noise in the dark from counting as edges

# Where the network has nothing to add, the tone curve alone decides
NEAR_WHITE = (0.8, 0.95)  # there is no noise to see, and its least error would clip
HARDLY_LIFTED = (0.1, 0.5)  # in log gain: it may only denoise, and not move light about

# Videos and stacks, in frames
KNOT_SPACING, KNOT_REACH = 12, 36  # the light is judged this often, and each judgement counts this far
SAMPLE_SPACING = 3  # odd, so that a strobe is seen in both states
LIGHT_SAMPLES, SCENE_SAMPLES = 9, 21  # around a knot: those that tell its light, and its scene without passing lamps
BRIGHTER_QUARTER = 0.75  # the quantile of the samples that sets the light, so that fades stay fades
LAMP_FREE_SHARE = 0.15  # a lamp counts once fewer of the samples are without it
FLASH = 1.25  # a frame that is this much brighter all over than its time gets less gain
