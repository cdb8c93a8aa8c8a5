"""Stage 1 for vectors: a mixture of experts, with one expert for each code."""
