title: "idood: when ID and OOD accuracy part ways"
author: the idood contributors
copyright: "2026"
only_build_toc_files: true

html:
  extra_footer: An independent companion, not written or endorsed by the authors of the paper.

# _ext/chapters.py adds a Colab button that opens the tracked notebook.
launch_buttons:
  binderhub_url: ""

# `make book` executes the notebooks with papermill. The site shows their stored outputs.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

sphinx:
  recursive_update: true
  local_extensions:
    repository: scripts
    chapters: _ext
    interactive: _ext
    own_scripts: _ext
  config:
    nb_code_prompt_show: Show the set-up
    nb_code_prompt_hide: Hide the set-up
    nb_render_markdown_format: myst
    mathjax_path: mathjax.js
    # With any navbar, the theme binds its hidden menu buttons, and not those in view.
    html_theme_options: { navbar_persistent: [] }
    myst_heading_anchors: 3
    html_context: { default_mode: auto }
