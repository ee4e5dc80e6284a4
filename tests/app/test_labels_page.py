from playwright.sync_api import expect

from undula.app.study import Study

COPY = """text => {
  const field = Object.assign(document.createElement("textarea"), { value: text });
  const before = document.activeElement;
  document.body.append(field);
  field.select();
  field.oncopy = () => setTimeout(() => (field.remove(), before.focus()));
}"""


def paste(tab, text):
    """Pastes through the browser's own clipboard."""
    tab.evaluate(COPY, text)
    tab.keyboard.press("ControlOrMeta+c")
    expect(tab.locator("body > textarea")).to_have_count(0)
    tab.keyboard.press("ControlOrMeta+v")


def press(tab, keys):
    for key in keys.split():
        tab.keyboard.press(key)


def saved(tab, videos):
    expect(tab.locator("#labels-status")).to_have_text("Saved in results/study.csv")
    return Study(videos).read_sheet().entries


def open_labels(tab, app):
    tab.set_viewport_size({"width": 1024, "height": 640})
    tab.goto(f"{app.url}#labels")
    tab.locator("#label-cell").focus()


def test_recordings_are_labelled_and_wells_painted_by_keyboard(any_tab, app, videos):
    tab = any_tab
    open_labels(tab, app)
    tab.keyboard.type("dpy-5")
    press(tab, "Tab")
    tab.keyboard.type("<b>x</b>\n")
    press(tab, "ArrowUp ArrowLeft Shift+ArrowDown Control+d")
    paste(tab, "Video\tstrain\tday\r\nN2_2\tn2\t2\r\nN2_1.avi\tN2\t1\r\nlost.avi\tx\t3\r\n")
    expect(tab.locator(".labels-banner")).to_contain_text("No recording is called lost.avi")
    assert [entry.labels for entry in saved(tab, videos)] == [
        {"strain": "dpy-5", "treatment": "<b>x</b>"},
        {"strain": "dpy-5"},
        {"strain": "N2", "day": "1"},
        {"strain": "n2", "day": "2"},
    ]
    expect(tab.get_by_role("gridcell", name="<b>x</b>")).to_be_visible()

    press(tab, "Control+Home ArrowRight Delete Control+z ArrowRight Control+c ArrowDown Control+v")
    assert [entry.labels for entry in saved(tab, videos)][:2] == [
        {"strain": "dpy-5", "treatment": "<b>x</b>"}
    ] * 2
    press(tab, "Escape Tab Tab Enter")  # to the summary, and its offer to write N2 throughout
    assert saved(tab, videos)[3].labels["strain"] == "N2"

    tab.get_by_role("button", name="Plate map").press("Enter")
    tab.locator("#map-format").select_option(label="6")
    tab.locator("#map-column").select_option("dose")
    tab.locator("#map-label").focus()
    tab.keyboard.type("10\n")
    press(tab, "Shift+End Enter ArrowDown")
    paste(tab, "1\t2\r\n")
    press(tab, "x")
    expect(tab.locator("#well-B1")).to_have_class("is-bad")
    wells = saved(tab, videos)[1].well_labels
    assert [labels.get("dose") for labels in wells.values()] == ["10", "10", "10", "1", "2", None]
    assert wells["B1"]["is_bad_well"] == "true"


def test_the_pointer_paints_and_a_change_made_elsewhere_is_shown(tab, app, videos):
    open_labels(tab, app)
    tab.get_by_role("button", name="Fill from names").click()
    press(tab, "Enter")
    assert [entry.labels["strain"] for entry in saved(tab, videos)] == ["dpy", "dpy", "N2", "N2"]

    tab.get_by_role("button", name="Plate map").click()
    tab.get_by_role("button", name="Add column").click()
    tab.keyboard.type("food\n")
    expect(tab.locator("#map-column")).to_have_value("food")
    tab.locator("#map-scope").select_option("all")
    tab.locator("#map-label").fill("OP50")
    tab.locator("#well-B2").drag_to(tab.locator("#well-C3"))
    tab.get_by_role("columnheader", name="12").click()
    painted = {w for w, labels in saved(tab, videos)[3].well_labels.items() if "food" in labels}
    assert painted == {"B2", "B3", "C2", "C3", *(f"{row}12" for row in "ABCDEFGH")}
    assert tab.evaluate(
        "screen => screen.scrollHeight <= screen.clientHeight",
        tab.locator("#screen").element_handle(),
    )

    Study(videos).sheet.write_text("file,strain\n../dpy_1.avi,lon-2\n")
    tab.locator("#well-A1").click()
    expect(tab.locator(".labels-banner")).to_contain_text("changed in another tab or program")
    expect(tab.locator("#map-column option")).to_have_text(["strain"])
    expect(tab.locator("#well-A1")).to_have_text("lon-2")
