from .data import Episode as Episode
from .data import Trajectories as Trajectories
from .ebvae.anchors import Anchors as Anchors
from .ebvae.model import EBVAE as EBVAE
from .errors import InputError as InputError
from .identifiability.diagnosis import diagnose as diagnose
from .lapo.decoders.base import Decoder as Decoder
from .lapo.dynamics.base import Inference as Inference
from .lapo.dynamics.base import LatentActionModel as LatentActionModel
from .lapo.imagined_env import ImaginedEnv as ImaginedEnv
from .lapo.model import LAPO as LAPO
from .lapo.policies.base import Backbone as Backbone
from .registry import register as register
from .spaces import ActionSpec as ActionSpec
from .spaces.discrete import DiscreteActions as DiscreteActions
from .training.schedules import Schedule as Schedule
from .training.trainer import TrainingStep as TrainingStep

__version__: str
from .runtime.trust import trust as trust
