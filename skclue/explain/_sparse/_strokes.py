"""In an image, a change is a stroke: a patch of pixels that touch."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool2d


def blur(scores: Tensor, shape: Sequence[int]) -> Tensor:
    """Average each pixel's score with those around it, and over the channels."""
    images = scores.reshape(-1, *shape[:2], scores.shape[-1] // (shape[0] * shape[1]))
    flat = images.mean(-1)[:, None]
    # The pixel's own score counts for more, which follows thin strokes better.
    smooth = avg_pool2d(flat, 3, stride=1, padding=1) + flat / 9
    return smooth[:, 0, :, :, None].expand_as(images).reshape_as(scores)


def number_strokes(changed: Tensor, shape: Sequence[int]) -> Tensor:
    """Give the pixels of each stroke one number, from 0, and the unchanged ones -1."""
    touching = np.ones([3] * len(shape))
    masks = changed.cpu().numpy().reshape(-1, *shape)
    labels = np.array([ndimage.label(mask, touching)[0].ravel() for mask in masks])
    return torch.tensor(labels - 1, device=changed.device, dtype=torch.long)
