"""An encoder's folder: its settings, its recordings, and what is stored beside it."""
