"""CoNLL_dec, then CoNLL_bart, and then Quoref.

    corefqa train --config=transfer_dec_bart:tase,large --workdir runs/transfer_dec_bart

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 9):
    tase  85.01  85.73  68.06  76.54  49.61
    span  73.29  73.73  58.19  57.18  31.50
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [
        base.stage(config.data.get_ref("dec")),
        base.stage(config.data.get_ref("bart")),
        base.stage(config.data.get_ref("train")),
    ]
    return config
