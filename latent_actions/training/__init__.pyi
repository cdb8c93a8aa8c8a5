from .devices import resolve_device as resolve_device
from .schedules import Schedule as Schedule
from .trainer import Trainer as Trainer
