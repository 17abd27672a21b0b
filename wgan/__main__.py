"""Train Wasserstein GANs, and use them. Each command explains itself with --help.

python -m wgan.train      learn from data, or from the built-in ring
python -m wgan.sample     draw samples from a run
python -m wgan.evaluate   score a run on held-out data
python -m wgan.gallery    draw a run's figures, or compare a sweep's jobs
python -m wgan.export     write a run's generator for use elsewhere
"""

import sys

if __name__ == "__main__":
    print((__doc__ or "").strip())
    if words := [word for word in sys.argv[1:] if word not in ("-h", "--help")]:
        sys.exit(f"error: python -m wgan takes no {words[0]!r}. Use one of the commands above.")
