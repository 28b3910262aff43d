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
  - fastapi-core 0.136.*
  - starlette 1.*
  - pydantic 2.*
  - uvicorn 0.54.*
  - httptools 0.9.*
  - python-multipart 0.0.*
  - prometheus_client 0.26.*
  - pip
  - setuptools 81.*  # Detectron2's release imports pkg_resources
  # Development
  - pytest 9.*
  - hypothesis 6.*
  - ruff 0.16.*
  - mypy 1.20.*
  - httpx 0.28.*
  - psutil 7.*
  # What playwright and schemathesis need, since `make` installs the pip section without dependencies
  - click 8.*
  - graphql-core 3.*
  - greenlet 3.*
  - requests 2.*
  - rich >=13.9.4
  - werkzeug 3.*
  - pip:
      - openvino==2026.*
      - playwright==1.66.*  # drives the machine's own Chromium
      - schemathesis==4.32.5
      - harfile==0.6.*  # this and the rest are for schemathesis
      - hypothesis-graphql==0.13.*
      - jsonschema-rs==0.60.*
      - pyrate-limiter==4.*
