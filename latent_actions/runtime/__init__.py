"""The process itself: signals, progress bars, its rank, and lazy imports."""
