"""Quoref alone.

    corefqa train --config=baseline:tase,large --workdir runs/baseline

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  84.05  84.71  66.48  73.44  51.83
    span  79.64  79.69  64.35  69.95  37.12
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("train"))]
    return config
