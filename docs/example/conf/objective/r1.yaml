_target_: mine.R1
gamma: 0.1
