"""Run under torchrun: trains each list of overrides in its JSON argument, after one start-up."""

import json
import sys

import wgan

for overrides in json.loads(sys.argv[1]):
    wgan.fit(None, overrides)
