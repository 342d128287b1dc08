format: jb-book
root: book/index
parts:
  - caption: The idea
    chapters:
      - file: notebooks/tour
  - caption: The theory
    chapters:
      - file: notebooks/ifm_theory
      - file: notebooks/lazy_ntk
      - file: notebooks/errata
  - caption: Real images
    chapters:
      - file: notebooks/rich_empirics
      - file: notebooks/lazy_empirics
      - file: notebooks/orthop
  - caption: Your own classifier
    chapters:
      - file: notebooks/audit
      - file: notebooks/repair
      - file: book/files
  - caption: Manual
    chapters:
      - file: book/data
      - file: book/rerunning
      - file: book/speed
      - file: book/library
