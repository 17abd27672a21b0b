cost: sqeuclidean
terms:
  emd: {_target_: wgan.objectives.Emd, weight: 1.0}

tuning:
  images:
    optimizer: {name: muon, lr: 0.003}
