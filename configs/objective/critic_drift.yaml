# The default. Each file in recipe/ has its terms, under default_objective.
from_recipe: true
tuning: null
