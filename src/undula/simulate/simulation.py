"""A simulated recording: its frames, rendered on demand, and its true tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np

from undula.model.checks import require_one_of, require_within
from undula.model.errors import UndulaError
from undula.model.frames import Frame
from undula.model.track import SILHOUETTE_MEASURES, Flag, Track
from undula.model.tracking import Region, Tracking
from undula.posture.body import sides
from undula.posture.polyline import lengths
from undula.simulate import layout
from undula.simulate.anatomy import as_imaged, skin
from undula.simulate.drawing import find_contacts, paint_worm
from undula.simulate.layout import dishes, field_of_view
from undula.simulate.motion import Behaviour, Motion, Role, move
from undula.simulate.optics import Optics, caption_corner
from undula.simulate.plate import Plate, lawn_outline, paint_plate
from undula.simulate.rig import Rig
from undula.simulate.schedule import TICK_S, EventKind, Script
from undula.simulate.strain import WILD_TYPE, Pulses, Strain

MAX_WORMS = 2000
MAX_WORM_FRAMES = 3_000_000


class Simulation:
    """A recording of one worm for each of `roles` on a `rig`. It implements `Frames`.

    Nothing is computed until it is asked for, and no frame is kept.

    Attributes
    ----------
    time_s
        (T,) the time of every frame.
    worm_length_px
        The mean length of the strains; on an empty plate, the length that scales the debris.
    pulses
        Start and end of each pulse of light, in seconds: those given, and the rig's own.
    """

    def __init__(
        self, roles: Sequence[Role], rig: Rig, *, duration_s: float, seed: int, pulses: Pulses = ()
    ) -> None:
        require_within("duration_s", duration_s, 1e-3, 86_400)
        require_within("seed", seed, 0, 2**63)
        require_within("worms", len(roles), 0, MAX_WORMS)
        for role in roles:
            for _, kind in role.script:
                require_one_of("An event in script", kind, get_args(EventKind))
        if max(len(roles), 1) * duration_s * max(rig.fps, 1 / TICK_S) > MAX_WORM_FRAMES:
            raise UndulaError(
                f"{len(roles)} worms for {duration_s:g} s make more than {MAX_WORM_FRAMES:,} "
                "postures; simulate fewer worms or a shorter time."
            )
        rig_pulses = [rig.pulse_s] if rig.pulse_s else []
        self.pulses = tuple(sorted({(on, off) for on, off in (*pulses, *rig_pulses)}))
        for start_s, end_s in pulses:
            require_within("The start of a pulse", start_s, 0, 86_400)
            require_within("The end of a pulse", end_s, start_s + 1e-3, 86_400)
        self.roles, self.rig, self.duration_s, self.seed = tuple(roles), rig, duration_s, seed
        self.time_s = np.arange(max(round(duration_s * rig.fps), 1)) / rig.fps
        strains = [role.strain for role in roles] or [WILD_TYPE]
        self.worm_length_px = float(np.mean([s.length_um for s in strains])) / rig.um_per_px

    @property
    def fps(self) -> float:
        """Frames per second."""
        return self.rig.fps

    @property
    def um_per_px(self) -> float:
        """The side of a pixel on the plate."""
        return self.rig.um_per_px

    @property
    def expected_count(self) -> int:
        """The exact number of frames."""
        return len(self.time_s)

    @property
    def behaviour(self) -> list[Behaviour]:
        """What each worm did, in the order of the true tracks."""
        return self._motion.behaviour

    @cached_property
    def truth(self) -> Tracking:
        """The true tracks, in image coordinates. Every row has a midline, whatever its flags."""
        dishes = layout.dishes(self.rig) if max(self.rig.wells) > 1 else {}
        tracks = true_tracks(self._midline, self._radius, self.time_s, self._view_offset, self.rig)
        return Tracking(
            tracks=tracks,
            time_s=self.time_s,
            frame_size=self.rig.size_px,
            view_offset=self._view_offset,
            wells=[Region(name, box.outline()) for name, box in dishes.items()],
            lawn=lawn_outline(self.rig, self.seed),
        )

    def __iter__(self) -> Iterator[Frame]:
        for index, time_s in enumerate(self.time_s.tolist()):
            yield Frame(index, time_s, self.render(index))

    def sample(self, count: int) -> list[np.ndarray]:
        """Return up to `count` images spread over the recording, in order."""
        indices = np.linspace(0, self.expected_count - 1, min(count, self.expected_count))
        return [self.render(round(index)) for index in indices]

    def render(self, index: int) -> np.ndarray:
        """Return the image of one frame. The same index always gives the same image."""
        index, rig = range(self.expected_count)[index], self.rig
        offset = None if self._view_offset is None else self._view_offset[index]
        relief, transmission = self._plate.view(index, offset, rig.size_px)
        cover = np.zeros(relief.shape, np.float32)
        # Where bodies overlap, the second absorbs only the light that the first lets through.
        left = 1 - rig.contrast / max(rig.agar_level, 1e-3) if rig.polarity == "dark" else 0.6
        for body in zip(self._midline[:, index], self._radius, self._skins, strict=True):
            paint_worm(relief, cover, *body, halo=rig.halo, overlap=max(0.8 * left, 0.05))
        return self._optics.expose(relief, cover, transmission, index)

    @cached_property
    def _motion(self) -> Motion:
        rig, length = self.rig, self.worm_length_px
        random, start_areas = np.random.default_rng([self.seed, 0]), layout.start_areas(rig, length)
        starts, arenas = np.empty((len(self.roles), 2)), []
        for index, role in enumerate(self.roles):
            home = start_areas[index % len(start_areas)]
            starts[index] = role.start_px or layout.free_position(
                home, starts[:index], length, random
            )
            arenas.append(layout.boundary(rig, home, length).scaled(rig.um_per_px))
        starts *= rig.um_per_px
        return move(
            self.roles,
            arenas,
            starts,
            self.time_s,
            duration_s=self.duration_s,
            seed=self.seed,
            pulses=self.pulses,
        )

    @cached_property
    def _view_offset(self) -> np.ndarray | None:
        followed = self._motion.midline[0].mean(axis=1) / self.um_per_px if self.roles else None
        random = np.random.default_rng([self.seed, 2])
        return layout.view_offset(self.rig, self.time_s, followed, random)

    @cached_property
    def _midline(self) -> np.ndarray:
        midline = self._motion.midline / np.float32(self.um_per_px)
        if self._view_offset is not None:
            midline -= self._view_offset[:, None]
        return midline

    @cached_property
    def _radius(self) -> np.ndarray:
        return (self._motion.width / (2 * self.um_per_px)).astype(np.float32)

    @cached_property
    def _skins(self) -> list[np.ndarray]:
        random = np.random.default_rng([self.seed, 3])
        skins = [skin(self.rig, self.worm_length_px, random) for _ in self.roles]
        return [
            as_imaged(shades, self.rig, self.worm_length_px, 2 * float(radius.max()), random)
            for shades, radius in zip(skins, self._radius, strict=True)
        ]

    @cached_property
    def _plate(self) -> Plate:
        trails = [
            midline[:, 8 if role.strain.backward else -9] / self.um_per_px
            for role, midline in zip(self.roles, self._motion.midline, strict=True)
            if role.strain.gait == "crawl"
        ]
        return paint_plate(
            self.rig,
            length_px=self.worm_length_px,
            view_offset=self._view_offset,
            lawn=lawn_outline(self.rig, self.seed),
            trails=trails,
            seed=self.seed,
        )

    @cached_property
    def _optics(self) -> Optics:
        width_px = 2 * float(self._radius.max(initial=0))
        return Optics(self.rig, pulses=self.pulses, width_px=width_px, seed=self.seed)


def simulate(
    strain: Strain | Sequence[Strain] = WILD_TYPE,
    rig: Rig | None = None,
    *,
    worms: int = 1,
    duration_s: float = 10.0,
    seed: int = 0,
    script: Script = (),
    pulses: Pulses = (),
    keep_apart: bool = True,
) -> Simulation:
    """Simulate a recording.

    Parameters
    ----------
    strain
        One strain, or several that are assigned to the worms in turn.
    rig
        The plate, optics and camera; a clean bright-field microscope by default.
    script
        Events for every worm to perform, as (seconds, kind); see `Role`.
    pulses
        Start and end of each pulse of light, in seconds. The image changes by the rig's
        `pulse_gain`, and strains with a `light` response react.
    keep_apart
        Whether worms steer away from each other. If not, some slide along those they meet and
        some crawl over them.

    Returns
    -------
    Simulation
        The frames, and the true tracks and behaviour.

    Examples
    --------
    >>> recording = simulate(worms=3, duration_s=2)
    >>> recording.render(0).shape, recording.truth.tracks[0].midline.shape
    ((480, 640), (50, 49, 2))
    """
    require_within("worms", worms, 0, MAX_WORMS)
    strains = [strain] if isinstance(strain, Strain) else list(strain)
    if not strains:
        raise UndulaError("The list of strains is empty; give at least one.")
    rooms = (Role.room,) if keep_apart else (0.0, 0.0, None)
    roles = [
        Role(strain=strains[index % len(strains)], script=script, room=rooms[index % len(rooms)])
        for index in range(worms)
    ]
    return Simulation(roles, rig or Rig(), duration_s=duration_s, seed=seed, pulses=pulses)


def contact_gap_px(rig: Rig) -> float:
    """Return the smallest gap between two bodies that the image reliably shows."""
    return float(np.hypot(1, 1.5 * rig.blur_px))


def _flags(
    midline: np.ndarray, radius: np.ndarray, view_offset: np.ndarray | None, rig: Rig
) -> np.ndarray:
    gap = contact_gap_px(rig)
    margin = (radius.max(axis=1) + gap)[:, None, None]
    bounds = np.stack([midline.min(axis=2) - margin, midline.max(axis=2) + margin], axis=2)
    touching = np.zeros((*midline.shape[:2], 2), bool)
    find_contacts(midline, radius, bounds, gap, touching)
    x, y, reach = midline[..., 0], midline[..., 1], radius[:, None]
    outside = field_of_view(rig).outside(x, y)
    # A body in the outermost pixels cannot be told from one that goes on beyond them.
    hidden = outside + reach > -1
    if rig.clock:
        right, bottom = caption_corner(rig)
        hidden |= (x - reach < right) & (y - reach < bottom)
    if walls := list(dishes(rig).values()):
        for index, body in enumerate(midline):
            on_plate = body if view_offset is None else body + view_offset[:, None]
            beyond = walls[index % len(walls)].outside(on_plate[..., 0], on_plate[..., 1])
            hidden[index] |= beyond + radius[index] > -gap
    flags = np.zeros(midline.shape[:2], np.uint16)
    flags[touching[..., 0]] |= np.uint16(Flag.COILED)
    flags[touching[..., 1]] |= np.uint16(Flag.TOUCHING)
    flags[hidden.any(axis=-1)] |= np.uint16(Flag.AT_EDGE)
    flags[(outside > reach).all(axis=-1)] |= np.uint16(Flag.NOT_SEEN)
    return flags


def true_tracks(
    midline: np.ndarray,
    radius: np.ndarray,
    time_s: np.ndarray,
    view_offset: np.ndarray | None,
    rig: Rig,
) -> list[Track]:
    """Return a track for each of the bodies `midline` (W, T, 49, 2) and `radius` (W, 49)."""
    if not len(midline):
        return []
    tracks = []
    wells = list(dishes(rig)) if max(rig.wells) > 1 else [None]
    for index, flags in enumerate(_flags(midline, radius, view_offset, rig)):
        track = Track.blank(index, np.arange(len(time_s)), time_s)
        track.midline[:], track.width[:], track.flags[:] = midline[index], 2 * radius[index], flags
        track.centroid[:] = radius[index] / radius[index].sum() @ midline[index]
        track.quality[:] = track.head_confidence[:] = 1
        area = lengths(track.midline) * track.width[0].sum() / (radius.shape[1] - 1)
        perimeter = lengths(sides(track.midline, track.width)).sum(axis=-1)
        track.silhouette[:, SILHOUETTE_MEASURES.index("area")] = area
        track.silhouette[:, SILHOUETTE_MEASURES.index("perimeter")] = perimeter
        tracks.append(replace(track, well=wells[index % len(wells)]))
    return tracks
