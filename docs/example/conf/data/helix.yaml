_target_: mine.Helix
recipe: points
turns: 2.0
