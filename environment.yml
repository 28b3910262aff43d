# `make` installs this into .env/. With conda: conda env create -f environment.yml && pip install --no-deps .
name: cwcn
channels:
  - conda-forge
dependencies:
  # Detectron2 is not on PyPI, and these are the newest Python and PyTorch that it is built for with a safe `weights_only`.
  - python 3.12.*
  - detectron2 0.6.* cpu*
  - pytorch 2.10.*
  - pip
  - setuptools 81.*  # Detectron2's release imports pkg_resources
  - pip:
      - av==19.*
      - defusedxml==0.7.*
      - fastapi==0.171.*
      - filelock==4.*
      - httptools==0.9.*
      - imagecodecs==2027.*  # the compressions that tifffile reads
      - jinja2==3.*
      - matplotlib==3.11.*
      - onnx==1.24.*
      - onnxruntime==1.32.*
      - opencv-python-headless==5.1.*
      - openvino==2026.*
      - pillow==13.*
      - prometheus-client==0.27.*
      - pydantic==2.*
      - python-multipart==0.0.*
      - pywavelets==1.*
      - safetensors==0.8.*
      - scikit-learn==1.10.*
      - starlette==1.*
      - tifffile==2027.*
      - timm==1.1.*
      - uvicorn==0.59.*
      # Development
      - httpx==0.29.*
      - hypothesis==6.*
      - mypy==2.5.*
      - playwright==1.66.*  # drives the machine's own Chromium
      - psutil==7.*
      - pytest==9.*
      - ruff==0.17.*
      - schemathesis==4.32.5
