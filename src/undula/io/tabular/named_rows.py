# MOVED undula.io.tabular.named_rows undula.io.tabular.cell_text
from undula.io.tabular.cell_text import *  # noqa: F403
