format: jb-book
root: index
parts:
  - caption: The paper
    chapters:
      - file: notebooks/idea
      - file: notebooks/tissue
      - file: notebooks/main_result
      - file: notebooks/selection
      - file: notebooks/other_datasets
      - file: notebooks/theory
      - file: notebooks/shift
  - caption: What we add
    chapters:
      - file: notebooks/front
      - file: notebooks/stain
      - file: notebooks/choosing
  - caption: Run it
    chapters:
      - file: notebooks/lab
      - file: notebooks/your_data
      - file: notebooks/your_runs
  - caption: Appendices
    chapters:
      - file: notebooks/proof
      - file: notebooks/gradient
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
