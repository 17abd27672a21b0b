_target_: mine.Spectral
width: 64
