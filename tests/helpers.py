import torch

import ldsb_lib as ldsb


def blobs(classes=3, n=70, d=6, seed=0):
    """Overlapping Gaussian classes, in float64."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(n) % classes
    noise = torch.randn(n + classes, d, generator=generator, dtype=torch.float64)
    return ldsb.Dataset(noise[:n] + noise[n:][labels], labels)


def flat(module):
    return torch.cat([p.detach().flatten() for p in module.parameters()])
