# @package _global_
objective: {terms: {means: {_target_: mine.Means, weight: 0.1}}}
