"""Stage 2: policy backbones, and behaviour cloning."""
