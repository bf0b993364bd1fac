"""The report, in a real browser, and the rule reference."""

import itertools
import os
import shutil
from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import parse, saved

from onnx_rewrite.engine import rulesets
from onnx_rewrite.report import layout, reference

MODEL = """opset 11 (float[2,3] x) => (float[2,3] z) {
    i = Identity(x) e = Exp(i) s = ReduceSum<axes = [1]>(e) p = Div(e, s)
    y = acme.CustomSoftmax(p) z = acme.Mystery(y) }"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if not binary or not driver:
        give_up("the report's tests need chromium and chromedriver on PATH")
    try:
        from selenium import webdriver
    except ImportError:
        give_up("the report's tests need selenium, of the extra `test`")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture
def report(cli, browser):
    def open_report(path, *words):
        assert cli(path, "out.onnx", "--report=report.html", *words).code in (0, 1)
        browser.get(Path("report.html").absolute().as_uri())
        return lambda selector: browser.find_elements("css selector", selector)

    yield open_report
    assert browser.get_log("browser") == []  # no error, and nothing that the page's policy blocked


def texts(elements):
    return [element.get_attribute("textContent") for element in elements]


def open_first_step(browser, find):
    from selenium.webdriver.support.wait import WebDriverWait

    find(".step summary")[0].click()
    WebDriverWait(browser, 60, 0.05).until(lambda _: find(".sides"))


def test_the_verdict_comes_first_and_the_steps_last(report):
    find = report(saved(Path(), MODEL), "--verify")
    order = [section.get_attribute("id") for section in find("section")]
    assert order == ["verdict", "blockers", "assumptions", "verification", "ops", "steps"]
    assert texts(find(".badge"))[0] == "Relay: not fit, 1 blocker"
    assert "acme.Mystery" in find("#blockers")[0].text
    assert "acme.CustomSoftmax 'y'" in find("#assumptions")[0].text
    assert {"Exp1 → 0", "Softmax0 → 2"} <= set(texts(find("#ops li")))
    assert find("[src], [href]") == []


def test_a_step_is_found_and_drawn(report, browser):
    find = report(saved(Path(), MODEL))
    find("#search")[0].send_keys("REDUCESUM")
    assert texts(find(".step b")) == ["fuse-softmax"]
    open_first_step(browser, find)
    boxes = {text.text: text.rect["y"] for text in find(".before .node text:not(.name)")}
    assert sorted(boxes, key=boxes.get) == ["Exp", "ReduceSum", "Div"]
    assert texts(find(".after .node text:not(.name)")) == ["Softmax"]
    assert len(find(".before path.tip")) == 5


def test_names_from_the_model_stay_text(report, browser):
    markup = "</script><!--<script><img id=a src=x>\"'&amp;"
    model = parse(MODEL)
    for number, node in enumerate(model.graph.node):
        node.name = f"{markup}{number}"
    model.graph.node[-1].op_type = markup
    onnx.save(model, "<i>.onnx")
    find = report("<i>.onnx", "--verify")
    open_first_step(browser, find)
    assert find("img, i") == [] and len(find("script")) == 2
    for place in ("#blockers", "#assumptions", "#verification", "#ops", ".step", "svg title"):
        assert markup[:30] in texts(find(place))[0], place


@pytest.mark.slow
def test_20000_nodes_show_one_page_of_steps_at_a_time(report):
    model = parse("(float[2] v0) => (float[2] y) { y = Neg(v20000) }")
    chain = [onnx.helper.make_node("Identity", [f"v{i}"], [f"v{i + 1}"]) for i in range(20_000)]
    last = model.graph.node.pop()
    model.graph.node.extend([*chain, last])
    onnx.save(model, "long.onnx")
    find = report("long.onnx")
    assert find("#count")[0].text == "20000 of 20000 steps"
    assert (len(find(".step")), find("svg")) == (100, [])
    assert Path("report.html").stat().st_size < 4 << 20
    find("#more")[0].click()
    assert len(find(".step")) == 200
    find("#search")[0].send_keys("v19999")
    assert 1 <= len(find(".step")) <= 2


@given(st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_boxes_never_overlap_and_edges_point_down(edges):
    drawn = layout.lay_out(8, tuple(sorted(edges)))
    bends = [point for route in drawn["edges"] for point in route[1:-1]]
    for a, b in itertools.combinations(drawn["boxes"] + bends, 2):
        assert a[1] != b[1] or abs(a[0] - b[0]) >= 1
    for route in drawn["edges"]:
        assert all(b[1] == a[1] + 1 for a, b in itertools.pairwise(route))
    if all(a < b for a, b in edges):
        assert len(drawn["edges"]) == len(edges)


def test_the_reference_shows_what_why_before_after_and_exactness():
    rule = rulesets.built_in_rules()["fuse-softmax"]
    entry = reference.pages([rule])["reference/reductions.md"].partition("## fuse-softmax\n")[2]
    assert "`close`, on Div." in entry and "overflows" in entry
    before, _, after = entry.partition("before ")[2].partition("after ")
    assert "e = Exp(x)" in before and "y = Softmax(x" in after and "Exp" not in after
    assert {"pin-dims", "raise-opset"} <= {rule.name for rule in reference.built_in()}
