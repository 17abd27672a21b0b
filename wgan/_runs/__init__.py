"""What a run leaves behind: its folder, its checkpoints, and the sampler that they give."""
