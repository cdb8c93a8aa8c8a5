"""Stage 1 for images: find the player, follow it to a fraction of a pixel, and tell actions by what it does.

Positions and displacements are (row, column) in pixels, and a pixel's centre has whole coordinates.
"""
