from .episode import Episode as Episode
from .preprocessing import Preprocessing as Preprocessing
from .trajectories import Trajectories as Trajectories
