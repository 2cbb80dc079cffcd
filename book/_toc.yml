format: jb-book
root: index
parts:
  - caption: The argument
    numbered: 1
    chapters:
      - file: notebooks/tissue
      - file: notebooks/idea
      - file: notebooks/method
      - file: notebooks/main_result
      - file: notebooks/ridge
      - file: notebooks/stain
      - file: notebooks/selection
      - file: notebooks/theory
      - file: notebooks/other_datasets
      - file: notebooks/shift
      - file: notebooks/published
      - file: notebooks/choosing
      - file: notebooks/practice
  - caption: Fresh backbones and the front
    chapters:
      - file: notebooks/confirmation
      - file: notebooks/front
      - file: notebooks/front_theory
  - caption: Your turn
    chapters:
      - file: notebooks/your_runs
      - file: notebooks/your_data
      - file: notebooks/lab
      - file: explore
  - caption: At a glance
    chapters:
      - file: notebooks/scorecard
      - file: notebooks/figures
  - caption: Appendices
    chapters:
      - file: notebooks/settings
      - file: notebooks/gradient
      - file: notebooks/proof
      - file: notebooks/errata
      - file: notebooks/titles
      - file: notebooks/shortcut
      - file: notebooks/rare_groups
      - file: notebooks/records
      - file: notebooks/drift
      - file: beyond
  - caption: Reference
    chapters:
      - file: reference/install
      - file: reference/colab
      - file: reference/commands
      - file: reference/experiments
      - file: reference/own-data
      - file: reference/api
      - file: reference/companion
      - file: reference/logs
      - file: reference/audit
      - file: reference/compare
      - file: reference/formats
      - file: reference/data
      - file: reference/speed
      - file: reference/developing
      - file: reference/changelog
      - file: reference/bibliography
