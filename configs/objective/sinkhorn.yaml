epsilon: 0.05
cost: sqeuclidean
terms:
  sinkhorn: {_target_: wgan.objectives.Sinkhorn, weight: 1.0}

tuning:
  images:
    optimizer: {name: muon, lr: 0.003}
