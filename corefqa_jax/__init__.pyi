from . import model as model
from .auditing.running import audit as audit
from .inference.evaluation import evaluate as evaluate
from .inference.loading import load as load
from .scoring.comparison import compare as compare
from .scoring.systems import score as score
from .training.settings import load_config as load_config
from .training.stages import train as train
