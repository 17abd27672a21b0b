epsilon: 0.05
cost: sqeuclidean
terms:
  drift: {_target_: wgan.objectives.Drift, weight: 1.0}

tuning:
  images:
    optimizer: {name: muon, lr: 0.003}
