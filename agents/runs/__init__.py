"""A training run: its settings, its inputs, its folder, and the pipeline that fills it."""
