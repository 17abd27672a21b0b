_target_: mine.Cityblock
weight: 1.0
