site_name: mechinterp
site_description: Train populations of small networks in JAX, and find out what they learned.
use_directory_urls: false # so that the site opens from the disk, with no server
hooks: [tools/manual/hook.py]
watch: [README.md, experiments, figures]

theme:
  name: readthedocs
  custom_dir: tools/manual/theme
  highlightjs: false # it would come from the network
  search_index_only: true # theme/search.js reads it
  navigation_depth: 2
extra_css: [manual.css, code.css]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      css_class: code
  - toc:
      permalink: "#"

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Paths are from docs/. The hook adds the files from outside it, and expands each `*`.
nav:
  - Start here: index.md
  - Overview: overview.md
  - Tutorials:
      - tutorial.md
      - notebooks/*.md
  - How-to:
      - own_model.md
      - groups.md
      - circuits.md
      - papers.md
      - howto.md
      - python.md
      - studies.md
      - analysis.md
      - dynamics.md
      - checkpoints.md
      - tables.md
      - recordings.md
      - images.md
      - scaling.md
      - buckets.md
  - Explanation:
      - limits.md
      - intervals.md
      - estimators.md
      - reproducibility.md
      - accelerators.md
      - performance.md
      - architecture.md
  - Reference:
      - glossary.md
      - commands.md
      - reference.md
      - api/*.md
      - training.md
      - sites.md
      - checkpoint_formats.md
      - data_formats.md
      - launch.md
      - format.md
      - testing.md
      - credits.md
  - Papers and results:
      - results.md
      - experiments/*/*.md
not_in_nav: /figures/
