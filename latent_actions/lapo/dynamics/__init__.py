"""Stage 1: an inverse dynamics model q(â | x, x′) and a forward dynamics model g(x, â)."""
