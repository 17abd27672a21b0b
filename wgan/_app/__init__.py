"""What the commands and `wgan.fit` do: training, opening, scoring, drawing and exporting runs."""
