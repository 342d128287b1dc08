format: jb-book
root: book/index
parts:
  - caption: The idea
    chapters:
      - file: notebooks/tour
