"""A thermal camera's files, from training to an exported model."""

import numpy as np
import pytest
import tifffile

import cwcn
import tpl_quality
from cwcn import UserError
from tests.helpers import TOY, TOY_QUALITY, save_image


@pytest.mark.parametrize(("package", "settings"), [(cwcn, TOY), (tpl_quality, TOY_QUALITY)])
def test_the_range_goes_with_the_run_and_its_export(tmp_path, package, settings):
    rng = np.random.default_rng(0)
    for name, heat in (("good", 0), ("hot_spot", 1)):
        for number in range(6):
            mask = np.zeros((96, 96), np.uint8)
            mask[30:60, 20:50] = heat
            celsius = np.where(mask, 40, rng.uniform(20, 22, mask.shape)).astype(np.float32)
            celsius[0, :2] = 20, np.nan
            image = save_image(tmp_path / f"data/{name}/{number}_mask.png", mask).with_name(f"{number}.tif")
            tifffile.imwrite(image, celsius)
    package.train(tmp_path / "data", out=tmp_path / "run", overrides=settings)
    package.export(tmp_path / "run", out=tmp_path / "model.onnx")
    for model in map(package.load, (tmp_path / "run", tmp_path / "model.onnx")):
        assert list(model.settings.white_level) == [18, 42]
        assert model.predict(image).verdict == model.predict(celsius).verdict
        with pytest.raises(UserError, match="outside the range"):
            model.predict(celsius + 273)
