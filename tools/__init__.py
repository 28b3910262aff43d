"""Scripts. A package, so that it wins over the `tools` that Detectron2 installs."""
