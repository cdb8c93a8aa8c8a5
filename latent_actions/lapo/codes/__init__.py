"""What a person can do with stage 1's codes: see where they lead, name them, and choose transitions to label."""
