"""CoNLL_dec, and then Quoref.

    corefqa train --config=transfer_dec:tase,large --workdir runs/transfer_dec

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  85.00  85.88  73.07  75.69  50.18
    span  74.10  73.65  60.09  58.95  30.93
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("dec")), base.stage(config.data.get_ref("train"))]
    return config
