"""Reading executed notebooks."""

import execute
import nbformat


def stored(name):
    return nbformat.read(execute.NOTEBOOKS / f"{name}.ipynb", 4)


def outputs(notebook):
    """The text of every sentence, table and figure source that the notebook shows."""
    shown = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [output.get("text") or output.get("data", {}).get("text/plain") for output in shown]
    return [text.replace("−", "-") for text in texts if text]
