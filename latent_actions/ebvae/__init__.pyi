from .wrappers import EncodeObservation as EncodeObservation
from .wrappers import VectorEncodeObservation as VectorEncodeObservation
