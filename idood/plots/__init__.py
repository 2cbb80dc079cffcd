"""All drawing: the shared look, the layers of `idood.plot`, and the book's marks and diagrams."""
