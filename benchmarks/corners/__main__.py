import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import corners
from undula.study.execution.process import tune_process


def main() -> None:
    tune_process()
    areas = [each.name for each in pkgutil.iter_modules(corners.__path__) if each.name[0] != "_"]
    parser = argparse.ArgumentParser(description=corners.__doc__)
    parser.add_argument("areas", nargs="*", default=areas, metavar="|".join(areas))
    parser.add_argument("--only", default="", help="time only the rows that hold this word")
    options = parser.parse_args()
    print("| work | input | CPU seconds | against | ratio |\n|---|---|--:|---|--:|")
    for area in options.areas:
        with tempfile.TemporaryDirectory() as folder:
            for each in import_module(f"{corners.__name__}.{area}").corners(Path(folder)):
                if options.only in f"{each.what} {each.input}":
                    own_s, floor_s = corners.cpu_s(each.work), corners.cpu_s(each.floor)
                    cells = each.what, each.input, f"{own_s:.2f}", each.against
                    print(f"| {' | '.join(cells)} | {own_s / floor_s:.3g} |", flush=True)


main()
