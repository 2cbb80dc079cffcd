"""Reading a user's own dataset: a folder of images, a table, or arrays.

Each reader collects the `Examples` of every split, and returns the fields of a `Task`.
"""
