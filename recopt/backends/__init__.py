"""The methods that `solve` can use, as objects to configure."""

from recopt.backends.dear.backend import DEAR
from recopt.backends.enumerate import Enumerate
from recopt.backends.heuristics.face import Face
from recopt.backends.heuristics.latent import CCHVAE, Revise
from recopt.backends.heuristics.spheres import GrowingSpheres
from recopt.backends.heuristics.tweak.backend import FeatureTweaking
from recopt.backends.heuristics.wachter import Wachter
from recopt.backends.mip.backends import CVXPY, ORTools, PuLP
from recopt.backends.search.backend import Search

__all__ = [
    "CCHVAE",
    "CVXPY",
    "DEAR",
    "Enumerate",
    "Face",
    "FeatureTweaking",
    "GrowingSpheres",
    "ORTools",
    "PuLP",
    "Revise",
    "Search",
    "Wachter",
]
