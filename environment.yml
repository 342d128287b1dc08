# conda env create -f environment.yml && conda activate ldsb && make book VENV="$CONDA_PREFIX"
name: ldsb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - pip
  - pytorch-cpu
  - torchvision
  - pip:
      - --editable .[test]
