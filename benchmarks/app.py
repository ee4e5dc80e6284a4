"""How quickly the app's screens open with many recordings, and what a run through it costs.

Run ``python -m benchmarks.app [--recordings N] [--folder DIR]``. A screen is timed in headless
Chromium, from the change of address until its content is drawn. The study is kept in DIR, since
tracking a thousand recordings takes minutes.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd
import requests
from playwright.sync_api import Page, sync_playwright

import undula
from benchmarks.studies import TINY, start, tiny_study

# Each screen, with an element that only it has once it is complete.
SCREENS = {
    "preview": ".command",
    "scale": ".handle:not([hidden])",
    "labels": "[role=gridcell]",
    "control": ".choice",
    "run": ".command",
    "report": "iframe",
    "review": ".command",
    "analyses/compare": ".findings *",
    "figures": ".field",
    "tables": ".files",
}
OPENING = """async ([step, selector]) => {
    let longest = 0;
    const start = performance.now();
    location.hash = step;
    const frame = async () => {
        const before = performance.now();
        await new Promise(requestAnimationFrame);
        longest = Math.max(longest, performance.now() - before);
    };
    const screen = `.${step.split("/")[0]}-screen`;
    while (!document.querySelector(screen)?.querySelector(selector)) await frame();
    await frame();
    return [performance.now() - start, longest];
}"""


def labelled_study(folder: Path, count: int) -> Path:
    """Write tiny videos of up to twenty strains with their sheet, unless they are there."""
    if not (sheet := folder / "sheet.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        files = [path.name for path in tiny_study(folder, count)]
        strain_count = min(max(count // 5, 2), 20)  # each needs replicates to be compared
        strains = [f"strain {place % strain_count}" for place in range(count)]
        rows = pd.DataFrame({"file": files, "strain": strains, "um_per_px": TINY.um_per_px})
        rows.to_csv(sheet, index=False)
    return sheet


def time_screens(tab: Page, folder: Path) -> None:
    with undula.open_app(folder, browser=False) as app:
        begun_s = time.perf_counter()
        tab.goto(f"{app.url}#tables")
        tab.wait_for_selector(".files", timeout=600_000)
        print(f"opening the study: {time.perf_counter() - begun_s:.1f} s")
        for visit in ("first", "second"):
            for step, selector in SCREENS.items():
                cpu_s = time.process_time()
                total_ms, longest_ms = tab.evaluate(OPENING, [step, selector])
                print(
                    f"{step}, {visit} visit: {total_ms:.0f} ms, of which the server computed for "
                    f"{1000 * (time.process_time() - cpu_s):.0f}; longest frame {longest_ms:.0f} ms"
                )


def run_in_app(folder: Path) -> None:
    """Run a study, and ask for its progress as often as the page does."""
    with undula.open_app(folder, browser=False) as app, requests.Session() as session:
        session.trust_env = False
        tasks = session.post(f"{app.url}start", json={"command": "run"}).json()
        while tasks["run"]["outcome"] == "running":
            time.sleep(0.3)
            tasks = session.get(f"{app.url}tasks").json()
        assert tasks["run"]["outcome"] == "finished", tasks


def run_in_terminal(folder: Path) -> None:
    assert start("run", ".", "--sheet", "sheet.csv", "-o", "results", cwd=folder).wait() == 0


def time_runs(folder: Path, repeats: int) -> None:
    labelled_study(folder, 10)
    times: dict[str, list[tuple[float, float]]] = {}
    for run in [run_in_terminal, run_in_app] * repeats:
        shutil.rmtree(folder / "results", ignore_errors=True)
        before = os.times()
        run(folder)
        *cpu_s, wall_s = (now - then for now, then in zip(os.times(), before, strict=True))
        times.setdefault(run.__name__, []).append((wall_s, sum(cpu_s)))
    for name, pairs in times.items():
        wall_s, cpu_s = map(median, zip(*pairs, strict=True))
        print(f"{name.replace('_', ' ')}: {wall_s:.1f} s, and {cpu_s:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="where to keep the study for another time")
    parser.add_argument("--repeats", type=int, default=3, help="of each way to run; 0 for none")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, sync_playwright() as driver:
        os.environ["XDG_STATE_HOME"] = home  # keeps these out of the user's recent studies
        folder = options.folder or Path(home) / "large"
        sheet = labelled_study(folder, options.recordings)
        if not (folder / "results" / "report.html").exists():
            undula.run(folder, folder / "results", sheet=sheet, control="strain 0")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        time_screens(browser.new_page(viewport={"width": 1024, "height": 640}), folder)
        browser.close()
        time_runs(Path(home) / "small", options.repeats)


if __name__ == "__main__":
    main()
