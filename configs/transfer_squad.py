"""SQuAD, and then Quoref.

    corefqa train --config=transfer_squad:tase,large --workdir runs/transfer_squad

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  84.70  87.02  67.99  78.28  53.51
    span  80.18  79.82  64.88  69.46  38.26
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("squad")), base.stage(config.data.get_ref("train"))]
    return config
