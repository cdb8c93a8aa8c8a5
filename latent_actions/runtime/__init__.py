"""The process itself: signals, progress bars, and its rank."""
