"""Running many independent jobs, on this machine or on Slurm. Nothing here knows what they do."""
