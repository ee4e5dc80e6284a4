import sys

from undula.features import measure
from undula.posture import kernel
from undula.simulate import encounter
from undula.study.compiling import compiling_jobs
from undula.tracking import track_frames


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("undula.")]
    values = (value for module in modules for value in vars(module).values())
    kernels = {value for value in values if isinstance(value, kernel._Kernel) and value._hash}
    return {each.__name__: each.dispatcher().signatures for each in kernels}


def test_the_jobs_compile_with_the_types_of_a_run_and_are_due_only_before_it(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(kernel, "_cache_folder", lambda *_: tmp_path)
        jobs = compiling_jobs(2)
        assert len(jobs) > 1 and not compiling_jobs(1)
    recording = encounter(3, kind="cross")
    measure(track_frames(recording).on_plate(None), fps=recording.fps)
    assert not compiling_jobs(2)

    before = {name: types for name, types in compiled().items() if types}
    for job in jobs:
        job.function()
    after = compiled()
    assert {name: after[name] for name in before} == before
