# `make` installs this into .env/. With conda: conda env create -f environment.yml && pip install --no-deps .
name: cwcn
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - detectron2 0.6.* cpu*
  - pytorch 2.10.*
  - timm 1.0.*
  - safetensors 0.8.*
  - pywavelets 1.*
  - scikit-learn 1.9.*
  - py-opencv 4.13.*
  - pillow 12.*
  - tifffile 2026.*
  - imagecodecs >=2025.11  # the compressions that tifffile reads
  - av >=17
  - pycocotools 2.0.*
  - onnx 1.21.*
  - onnxruntime 1.24.*
  - matplotlib-base 3.*
  - jinja2 3.*
  - defusedxml 0.7.*
  - filelock 3.*
  - pyyaml 6.*
  - tqdm 4.*
  - pip
  - setuptools 81.*  # Detectron2's release imports pkg_resources
  # Development
  - pytest 9.*
  - hypothesis 6.*
  - ruff 0.16.*
  - mypy 1.20.*
  - pip:
      - openvino==2026.*
