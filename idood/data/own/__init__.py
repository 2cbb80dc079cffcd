"""Reading a user's own dataset: a folder of images, a table, or arrays.

Each reader collects the `Examples` of every split, and returns the fields of a `Task`.
"""

from typing import Any


def read_task(path: Any, **options: Any) -> Any:
    from idood.data import task

    return task.read_task(path, **options)
