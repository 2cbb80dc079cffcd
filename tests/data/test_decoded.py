from dataclasses import replace

import numpy as np
import pytest

from idood.data import decoded as module
from idood.data.decoded import decoded
from idood.data.images import Images


@pytest.fixture
def lazy(tiny_task):
    """A task whose training images are read one by one, and the list of those that were."""
    train, asked = tiny_task.splits["train"], []

    def read(row):
        asked.append(int(row))
        return train.inputs[row]

    images = Images(read, np.arange(8))
    return replace(tiny_task, splits={"train": replace(train, inputs=images)}), asked


def test_each_image_is_decoded_once_and_a_damaged_row_again(lazy, tiny_task, private_cache):
    (task, asked), expected = lazy, tiny_task.splits["train"].inputs

    def read_again():
        asked.clear()
        images = decoded(task, progress=False).splits["train"].inputs
        np.testing.assert_array_equal(
            images[np.array([5, 2, 5])][np.array([1, 2])], expected[[2, 5]]
        )
        np.testing.assert_array_equal(images, expected)
        return sorted(asked[1:])  # The first read gives the shape.

    assert read_again() == list(range(8))
    assert read_again() == []
    (file,) = private_cache.glob("images/*/pixels.uint8")
    content, size = bytearray(file.read_bytes()), expected[0].size
    content[3 * size + 7] ^= 1
    file.write_bytes(content[: 7 * size + 1])
    assert read_again() == [3, 7]
    file.with_name("checksums.npy").write_text("cut")
    assert read_again() == list(range(8))
    assert decoded(task, progress=False).digest() == task.digest()


def test_without_room_images_are_read_from_their_files(lazy, tiny_task, monkeypatch):
    monkeypatch.setattr(module, "free_space", lambda path: 1000)
    images = decoded(lazy[0], progress=False).splits["train"].inputs
    assert images.pixels is None
    np.testing.assert_array_equal(images, tiny_task.splits["train"].inputs)
