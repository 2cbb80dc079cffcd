"""From a Sweep to an answer: `audit`, `compare`, `choose` and `plot`.

`panels` cuts a sweep into test sets. The findings on each are rendered through `templates/`, where
audit.jinja and compare.jinja hold the words, and one layout for each format holds the look.
"""
