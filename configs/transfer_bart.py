"""CoNLL_bart, and then Quoref.

    corefqa train --config=transfer_bart:tase,large --workdir runs/transfer_bart

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  85.13  85.98  73.01  77.40  51.96
    span  78.22  78.33  66.62  66.58  36.84
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("bart")), base.stage(config.data.get_ref("train"))]
    return config
