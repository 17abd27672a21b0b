# The default. Its terms depend on the kind of data; docs/objectives.md explains each.
terms: {}

tuning:
  # Transport spreads the samples, and the critic's score clears the hole.
  ring:
    objective:
      epsilon: 0.001
      terms:
        samples: {_target_: wgan.objectives.Drift, weight: 1.0, annealing: 40.0, iterations: 8}
        score: {_target_: wgan.objectives.ScoreGap, weight: 0.04}
    train: {steps: 1100, batch_size: 256, ema: 0.015}  # A longer average narrows the ring.
    optimizer: {lr: 0.003, schedule: cosine}

  # A plain distance resolves modes of any width, and few iterations drag no mass between them.
  points:
    objective:
      epsilon: 0.2
      independent: true
      terms:
        features: {_target_: wgan.objectives.FeatureDivergence, weight: 0.1, critic_weight: 1.0}
        samples:
          {_target_: wgan.objectives.Drift, weight: 3.0, cost: euclidean, epsilon: 0.01, iterations: 30}
    optimizer: {critic_lr: 0.0003}

  # A critic only adds noise here: it learns the few rows before it learns their shape.
  vectors:
    objective:
      terms:
        flow: {_target_: wgan.objectives.CoupledFlow, weight: 1.0}
        one_pass: {_target_: wgan.objectives.OnePass, weight: 1.0}
    train: {batch_size: 768}
    optimizer: {lr: 0.004, weight_decay: 0.1}

  vectors_without_flow:
    objective:
      epsilon: 0.01
      independent: false
      terms:
        samples: {_target_: wgan.objectives.Drift, weight: 1.0, subsets: 8, iterations: 2}
        marginals: {_target_: wgan.objectives.Marginals, weight: 2.5}

  table:
    objective:
      epsilon: 0.1
      independent: true
      transport_every: auto
      terms:
        features: {_target_: wgan.objectives.FeatureDivergence, weight: 1.0}
        samples: {_target_: wgan.objectives.Drift, weight: 10.0, epsilon: 0.05}
        likelihood: {_target_: wgan.objectives.Likelihood, weight: 1.0}

  images:
    defaults: [override /generator: sketch]
    objective:
      epsilon: 0.05
      independent: false
      class_gain: 3.0
      terms:
        features: {_target_: wgan.objectives.FeatureDivergence, weight: 1.0}
        hidden: {_target_: wgan.objectives.HiddenDrift, weight: 10.0}
        score: {_target_: wgan.objectives.ScoreGap, weight: 1.0}
    train: {augment: [auto]}
    optimizer: {name: muon, lr: 0.003, critic_lr: 0.002, weight_decay: 0.1}

  fields: &grids
    objective:
      epsilon: 0.1
      terms: &grid_terms
        hidden: {_target_: wgan.objectives.PlaceDrift, weight: 1.0}
        score: {_target_: wgan.objectives.PlaceScore, weight: 0.2, critic_weight: 1.0}
        marginals: {_target_: wgan.objectives.Marginals, weight: 1.0}
  signals:
    objective:
      epsilon: 0.1
      terms:
        <<: *grid_terms
        score: {_target_: wgan.objectives.PlaceScore, weight: 0.4, critic_weight: 1.0}
        changes: {_target_: wgan.objectives.Changes, weight: 4.0}
  aligned_signals: *grids

  pairs: &pairs
    objective:
      terms:
        energy: {_target_: wgan.objectives.EnergyScore, weight: 1.0}
  forecasts: *pairs
  holes: *pairs
