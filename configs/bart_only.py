"""CoNLL_bart alone, with no Quoref.

    corefqa train --config=bart_only:tase,large --workdir runs/bart_only

The paper's F1 on dev, test, challenge, contrast and MultiRC (Table 5):
    tase  34.95  35.76  39.55  26.24  26.51
    span  28.82  29.10  29.00  17.36  14.81
"""

from ml_collections import ConfigDict

from corefqa_jax.configs import base


def get_config(variant: str = "") -> ConfigDict:
    config = base.get_config(variant)
    config.stages = [base.stage(config.data.get_ref("bart"))]
    return config
