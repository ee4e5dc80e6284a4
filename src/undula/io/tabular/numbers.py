# MOVED undula.io.tabular.numbers undula.io.tabular.cell_text
from undula.io.tabular.cell_text import *  # noqa: F403
