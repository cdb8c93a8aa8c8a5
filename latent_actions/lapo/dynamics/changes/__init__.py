"""Stage 1 on a description of what changed, wherever in the frame that was."""
