"""Shortest paths through a grid, differentiable in their costs."""

from torch import Tensor


def distances(prices: Tensor, costs: Tensor, rounds: int) -> Tensor:
    """For each cell, the least price of any cell plus the costs along a path to it. All are (B, rows, columns).

    One running minimum carries the distances along every row at once, as far as they go. A round does that in each
    of the four directions, and so allows for at least two more straight stretches. A convolution would take a layer
    for every cell of the way.
    """
    turned = [costs.rot90(turns, (1, 2)) for turns in range(4)]
    mileposts = [along.cumsum(2) - along / 2 for along in turned]
    found = prices
    for posts in rounds * mileposts:
        found = ((found - posts).cummin(2).values + posts).rot90(1, (1, 2))
    return found
