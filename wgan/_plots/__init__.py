"""The style, the page and the figures that all kinds of data share."""

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
REAL, GENERATED = "#0072B2", "#E69F00"
SOURCE = "#009E73"  # That of a map.
