_target_: wgan.objectives.CriticEmd
