from .conversion.converting import convert as convert
from .datasets.preparation import prepare as prepare
from .datasets.preparation import read as read
from .errors import InputError as InputError
from .example import Answer as Answer
from .example import Example as Example
