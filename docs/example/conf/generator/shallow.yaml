_target_: mine.Shallow
width: 64
