site_name: wgan
use_directory_urls: false  # So that the built site also opens from a folder.
exclude_docs: example/
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences, pymdownx.highlight, tables, attr_list, toc: {permalink: true}]
validation:
  links: {not_found: warn, anchors: warn, unrecognized_links: warn}
  nav: {omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: true
            heading_level: 2
            members_order: source
            separate_signature: true
            filters: ["!^_"]
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Train:
      - Your own data: data.md
      - Vectors: vectors.md
      - Tables: tables.md
      - Images: images.md
      - Photographs: photographs.md
      - Signals and fields: signals.md
      - Textures, volumes and sound: textures.md
      - Downscale, forecast and fill gaps: pairs.md
      - Map one set onto another: maps.md
      - Classes and conditions: conditions.md
      - From Python: python.md
  - Judge and share:
      - Dashboard and gallery: dashboard.md
      - Evaluate: evaluation.md
      - Share and export: sharing.md
  - Go further:
      - Change the loss: objectives.md
      - Your own components: extending.md
      - Sweeps and config files: hydra.md
      - Long and large runs: scaling.md
      - Transport losses: transport.md
  - Reference:
      - Glossary: glossary.md
      - Options: options.md
      - API:
          - wgan: api/wgan.md
          - wgan.objectives: api/objectives.md
          - wgan.models: api/models.md
          - wgan.data: api/data.md
          - wgan.transport: api/transport.md
      - Benchmarks: benchmarks.md
      - The run folder: run-format.md
      - Architecture: architecture.md
