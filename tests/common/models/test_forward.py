from types import SimpleNamespace

import numpy as np
import pytest

from common.models.forward import compute_logits


class Images(SimpleNamespace):
    def __len__(self):
        return len(self.pixels)

    def get_images(self, indices):
        return list(self.pixels[indices])


@pytest.mark.parametrize(
    "count, has_accelerator, expected_sizes",
    [(1, False, [1]), (8, False, [8]), (19, False, [7, 7, 7]), (67, True, [34, 34])],
)
def test_batches_have_one_shape_and_padding_is_discarded(
    count, has_accelerator, expected_sizes, monkeypatch
):
    monkeypatch.setattr("common.models.forward.has_accelerator", lambda: has_accelerator)
    pixels = np.broadcast_to(
        np.arange(count, dtype=np.uint8)[:, None, None, None], (count, 256, 256, 3)
    )
    sizes = []

    def read_corner(batch):
        sizes.append(len(batch))
        return batch[:, 0, 0]

    assert compute_logits(read_corner, Images(pixels=pixels))[:, 0].tolist() == list(range(count))
    assert sizes == expected_sizes
