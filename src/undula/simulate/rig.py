"""The plate, the optics and the camera."""

from dataclasses import dataclass
from typing import Literal, get_args

from undula.model.checks import require_one_of, require_within
from undula.model.errors import UndulaError
from undula.model.tracking import Polarity
from undula.simulate.strain import Limits

Arena = Literal["frame", "open", "round", "square"]
Camera = Literal["fixed", "drift", "follow"]

_FRACTIONS = (
    *("background", "vignetting", "uneven_light", "flicker", "body_texture", "mottling"),
    *("centre_line", "halo", "agar_texture", "tracks", "lawn"),
    *("transparency", "pale_stretch", "oblique_light", "body_glow", "track_depth", "ripples"),
    *("pillars", "stains", "dither", "mosaic"),
)
_COUNTS = (
    *("debris", "eggs", "fibres", "bubbles", "old_tracks", "markers"),
    *("clods", "lint", "scratches", "drops", "walls", "faint_tracks"),
)
_LIMITS: Limits = {
    **dict.fromkeys(_FRACTIONS, (0, 1)),
    "head_pallor": (-1, 1),
    **dict.fromkeys(_COUNTS, (0, 5000)),
    "track_width": (0.1, 1.5),
    "gamma": (0.3, 3),
    "um_per_px": (0.2, 500),
    "fps": (0.01, 1000),
    "contrast": (0.01, 2),
    "blur_px": (0, 20),
    "noise": (0, 0.5),
    "pulse_gain": (0.1, 10),
    "drift_px": (0, 500),
    "border": (0, 0.3),
    "well_width": (0.3, 0.99),
    "well_corner": (0.01, 1),
}


@dataclass(frozen=True, kw_only=True)
class Rig:
    """How a recording is made. The defaults are a clean bright-field microscope.

    Grey levels are fractions of the camera's full scale. Marks on the plate are relative to the
    contrast of a worm.

    Parameters
    ----------
    size_px
        Width and height.
    polarity
        Dark worms (bright field) or bright ones (dark field).
    background, contrast
        The level of bare agar, and how far the middle of a worm differs from it. The background
        defaults to 0.75 in bright field and to 0.08 in dark field.
    blur_px, noise
        Standard deviations of the optical blur and of the sensor's noise.
    bits
        8 gives uint8 frames; 10 to 16 give uint16 frames with that many bits in use.
    jpeg_quality
        Compress each 8-bit frame at this quality, from 1 to 100.
    vignetting, uneven_light, flicker
        The fraction of light lost in the corners, lost in patches, and varying between frames.
    pulse_s, pulse_gain
        Start and end of a light pulse, and the factor by which it brightens the image.
    body_texture, head_pallor, centre_line, halo
        The strength of gut and granules, of the head's paleness (if negative, the tail's), of the
        line that refraction draws along the body, and of the fringe around it.
    mottling
        How much food, fat and eggs make some parts of a body darker than others.
    transparency, pale_stretch
        How transparent the body is between outline and gut, and how pale one part of it is.
    oblique_light
        The strength of the relief that light from one side gives to a body.
    markers, body_glow
        The number of fluorescent spots in a worm, of which the first is the pharynx, and the
        body's brightness as a fraction of theirs.
    arena
        Worms steer to stay in the ``frame``, may leave it (``open``), or live in ``round`` or
        ``square`` dishes whose rims show.
    wells
        Rows and columns of dishes. Worms are distributed evenly among them.
    well_width, well_corner
        The inside of a well as a fraction of the distance between wells, and the radius of a square
        one's corners as a fraction of half its width.
    agar_texture, tracks, lawn
        The strength of the agar's grain, of the grooves that crawlers leave, and of a lawn.
    track_depth, track_width
        How far grooves show as dark bands and not as relief, and their width in worm widths.
    ripples, stains, pillars
        The strength of the ripples in a thick lawn, of dim patches, and of a chip's pillars.
    old_tracks, debris, eggs, fibres, bubbles, clods, lint, scratches
        The number of each in an image. `clods` are large, ragged debris; `lint` tapers like a worm.
    faint_tracks
        The number of broken tracks of any size, such as those of larvae, in an image.
    drops, walls
        The number of drops of liquid, and of curved rims, that dim the image. Worms ignore them.
    camera, drift_px
        A ``fixed`` camera, one that drifts by about `drift_px`, or one that follows the first worm.
    border
        The fraction of the image's width that a black bar hides on the left and on the right.
    gamma, dither, mosaic
        The camera's response curve; the step between the grey levels of an ordered dither, as a
        fraction of `contrast`; and the strength of a colour filter's pattern that was not decoded.
    clock
        Draw a caption and a running clock in the top left corner.
    masked
        Set the image to zero away from the worms, as some acquisition programs do.
    """

    size_px: tuple[int, int] = (640, 480)
    um_per_px: float = 11.0
    fps: float = 25.0
    polarity: Polarity = "dark"
    background: float | None = None
    contrast: float = 0.45
    blur_px: float = 0.7
    noise: float = 0.008
    bits: int = 8
    jpeg_quality: int | None = None
    vignetting: float = 0.1
    uneven_light: float = 0.05
    flicker: float = 0.0
    pulse_s: tuple[float, float] | None = None
    pulse_gain: float = 1.25
    body_texture: float = 0.5
    head_pallor: float = 0.35
    mottling: float = 0.0
    centre_line: float = 0.1
    halo: float = 0.0
    transparency: float = 0.0
    pale_stretch: float = 0.0
    oblique_light: float = 0.0
    markers: int = 0
    body_glow: float = 1.0
    arena: Arena = "frame"
    wells: tuple[int, int] = (1, 1)
    well_width: float = 0.86
    well_corner: float = 0.3
    agar_texture: float = 0.02
    tracks: float = 0.0
    track_depth: float = 0.0
    track_width: float = 0.55
    lawn: float = 0.0
    ripples: float = 0.0
    stains: float = 0.0
    pillars: float = 0.0
    old_tracks: int = 0
    debris: int = 0
    eggs: int = 0
    fibres: int = 0
    bubbles: int = 0
    faint_tracks: int = 0
    clods: int = 0
    lint: int = 0
    scratches: int = 0
    drops: int = 0
    walls: int = 0
    camera: Camera = "fixed"
    drift_px: float = 10.0
    border: float = 0.0
    gamma: float = 1.0
    dither: float = 0.0
    mosaic: float = 0.0
    clock: bool = False
    masked: bool = False

    def __post_init__(self) -> None:
        for name, limits in _LIMITS.items():
            if getattr(self, name) is not None:
                require_within(name, getattr(self, name), *limits)
        for side in self.size_px:
            require_within("A side of size_px", side, 16, 8192)
        for count in self.wells:
            require_within("A count in wells", count, 1, 48)
        require_one_of("polarity", self.polarity, get_args(Polarity))
        require_one_of("arena", self.arena, get_args(Arena))
        require_one_of("camera", self.camera, get_args(Camera))
        require_one_of("bits", self.bits, (8, 10, 12, 14, 16))
        if self.jpeg_quality is not None:
            require_within("jpeg_quality", self.jpeg_quality, 1, 100)
            if self.bits != 8:
                raise UndulaError(f"jpeg_quality needs 8 bits, and bits is {self.bits}.")
        if max(self.wells) > 1 and not self.has_rim:
            raise UndulaError(f"wells need a round or square arena, and arena is {self.arena!r}.")

    @property
    def has_rim(self) -> bool:
        """Whether the worms are in dishes."""
        return self.arena in ("round", "square")

    @property
    def agar_level(self) -> float:
        """The grey level of bare agar in full light."""
        if self.background is not None:
            return self.background
        return 0.75 if self.polarity == "dark" else 0.08
