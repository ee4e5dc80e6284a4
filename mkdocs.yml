# The manual's site, which Zensical builds.
site_name: Undula
site_description: From video of C. elegans to midlines, features, statistics and a report.
use_directory_urls: false # so that site/index.html also opens without a server

theme:
  font: false # the default fonts would come from Google
  icon:
    logo: material/sine-wave
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy]
extra_css: [style.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Start:
      - index.md
      - quick-start.md
      - install.md
      - app.md
      - coming-from-tierpsy.md
      - glossary.md
  - Guides:
      - guides/recording.md
      - guides/mutant.md
      - guides/drug-screen.md
      - guides/screen.md
      - guides/interaction.md
      - guides/curves.md
      - guides/optogenetics.md
      - guides/swimming.md
      - guides/chemotaxis.md
      - guides/ageing.md
      - guides/lifespan.md
      - guides/figures.md
      - guides/live-rig.md
      - guides/cluster.md
      - guides/empty-results.md
      - python.md
  - Using Undula:
      - Bring data: [inputs.md, microscopes.md, plates.md, formats.md, sources.md, fetch.md, simulator.md]
      - Run: [commands.md, preview.md, measuring.md, large-studies.md, live.md, live-rigs.md]
      - Read results: [report.md, viewer.md, results.md]
  - Explanations:
      - Tracking: [detection.md, tracking.md, wells-and-food.md]
      - Measuring: [features.md, older-features.md, motifs.md, embeddings.md]
      - Statistics: [design.md, statistics.md, curves.md, classification.md, stimulus.md, survival.md, network.md]
      - Evidence: [performance.md, papers.md]
  - Reference:
      - reference/commands.md
      - reference/features.md
      - reference/api.md
      - limits.md
  - Changelog: changelog.md
  - Contributing:
      - contributing.md
      - architecture.md
