"""The claims of "Multiple Environments Can Reduce Indeterminacy in VAEs", and what they are worth to an agent."""
