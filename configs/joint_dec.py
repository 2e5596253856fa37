"""CoNLL_dec and Quoref, mixed in one stage.

    corefqa train --config=joint_dec:tase,large --workdir runs/joint_dec

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  84.36  85.14  65.92  74.88  44.71
    span  75.15  74.83  56.94  57.78  29.97
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("dec"), config.data.get_ref("train"))]
    return config
