from .episode import Episode as Episode
from .trajectories import Trajectories as Trajectories
