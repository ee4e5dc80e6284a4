"""Simulated worms with known truth, for tests, benchmarks, the demo and training.

`simulate` makes a recording of a `Strain` on a `Rig`. `random_rig`, `hard_rig`, `coiling` and
`encounter` draw whole recordings at random from a seed. Each gives a `Simulation`: a source of
`Frames` with its `truth`. `STUDIES` has whole studies, with labels and known effects.
"""

from undula.simulate.hard_scenes import hard_rig
from undula.simulate.motion import Behaviour, Role
from undula.simulate.rig import Rig
from undula.simulate.scenarios import coiling, encounter, random_rig
from undula.simulate.schedule import Event
from undula.simulate.simulation import Simulation, simulate
from undula.simulate.strain import (
    BACKER,
    COILER,
    DUMPY,
    LOOPY,
    PARALYSED,
    STEADY,
    STRAINS,
    SWIMMER,
    WILD_TYPE,
    LightResponse,
    Strain,
)
from undula.simulate.studies import STUDIES

__all__ = [
    "BACKER",
    "COILER",
    "DUMPY",
    "LOOPY",
    "PARALYSED",
    "STEADY",
    "STRAINS",
    "STUDIES",
    "SWIMMER",
    "WILD_TYPE",
    "Behaviour",
    "Event",
    "LightResponse",
    "Rig",
    "Role",
    "Simulation",
    "Strain",
    "coiling",
    "encounter",
    "hard_rig",
    "random_rig",
    "simulate",
]
