"""The edits that are examples for the tracker. Unlike the others, they act before tracking."""

from collections.abc import Sequence

from undula.io.stored.edits import Edit, ExampleEdit, SharedExamples
from undula.model.examples import Appearance, Example
from undula.study.fingerprints import hash_of


def examples_in(edits: Sequence[Edit]) -> list[Example]:
    """Return the examples among some edits, each once, in the order of their making."""
    examples: list[Example] = []
    for edit in edits:
        if isinstance(edit, ExampleEdit):
            ((frame, x_px, y_px),) = edit.trail
            appearance = Appearance(**edit.appearance)
            examples.append(Example(int(frame), x_px, y_px, edit.is_worm, appearance))
        elif isinstance(edit, SharedExamples):
            known = [each.appearance for each in examples]
            for is_worm, appearances in ((True, edit.worms), (False, edit.others)):
                shared = [Example(None, 0, 0, is_worm, Appearance(**each)) for each in appearances]
                examples += [each for each in shared if each.appearance not in known]
    return examples


def hash_of_examples(examples: Sequence[Example]) -> str:
    """Return a hash of the examples; empty if there are none."""
    return hash_of(*examples) if examples else ""
