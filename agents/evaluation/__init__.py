"""Returns on unseen episodes, and their statistics."""
