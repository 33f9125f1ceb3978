"""plan, compare, bench and devices."""

import json
import shutil

import numpy as np
import pytest
from interface_kit import MATRIX, WEIGHTS, cli, dense, model, paint, rows, save

import pipeline
from pipeline.runtime.executable import Executable

ODD = "</script><img src=x onerror=alert(1)>"
CONV = {"conv": {"name": "conv", "out": 4, "kernel": 3, "pad": 1, "bias": False}}
NORM = {"batch_norm": {"name": "bn", "eps": 1e-5}}
RESIDUAL = model(
    [{"Unit": {"name": "stage", "repeat": 2}}, CONV, NORM],
    [1, 4, 8, 8],
    name=ODD,
    weights="unread.npz",
    blocks={"Unit": {"layers": [CONV, NORM, {"add": {"name": "sum", "from": ["input", "previous"]}}]}},
    outputs={ODD: "bn", "early": "conv"},
)


def test_plan_tells_what_was_fused_and_why_not(folder):
    plan = json.loads(cli("plan", save("m.yaml", RESIDUAL), "--json").stdout)
    by_layer = {layer: operator for operator in plan["operators"] for layer in operator["layers"]}
    assert by_layer["stage.0.conv"] is by_layer["stage.0.bn"] is by_layer["stage.0.sum"]
    assert by_layer["bn"] is not by_layer["conv"]
    assert by_layer["conv"]["flops"] == 2 * 4 * 8 * 8 * 4 * 9
    totals = plan["totals"]
    assert totals["parameters"] == 3 * (4 * 4 * 9 + 4 * 4)
    assert 0 < totals["live_bytes"] <= totals["arena_bytes"]
    assert all(place["offset"] + place["size"] <= totals["arena_bytes"] for place in plan["arena"])
    table = cli("plan", "m.yaml").stdout
    assert by_layer["bn"]["unfused"]
    assert by_layer["bn"]["unfused"] in table
    assert "stage.0.conv stage.0.bn stage.0.sum" in table
    assert "480 parameters" in table
    unfused = json.loads(cli("plan", "m.yaml", "--json", "--no-fuse", "--layout", "nhwc", "--dtype", "f16").stdout)
    assert max(len(operator["layers"]) for operator in unfused["operators"]) == 1
    assert ("nhwc", "f16") in {(operator["layout"], operator["dtype"]) for operator in unfused["operators"]}


def test_the_page_works_in_a_browser(folder):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("needs Chromium")
    plan = json.loads(cli("plan", save("m.yaml", RESIDUAL), "--json", "--html", "plan.html").stdout)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        page, events = browser.new_page(), []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: events.append(request.url))
        page.goto((folder / "plan.html").as_uri())
        names = page.locator("#nodes .name")
        assert names.all_inner_texts() == ["x", "stage", "conv", "bn", ODD, "early"]
        assert page.locator("#edges path").count() == 5
        assert page.locator("#arena rect").count() == len(plan["arena"])
        assert page.locator("#operators tr").count() == len(plan["operators"])
        page.get_by_label("Layers of stage", exact=True).click()
        page.get_by_label("Layers of stage.0", exact=True).click()
        assert names.all_inner_texts()[1:7] == [
            "stage",
            "stage.0",
            "stage.0.conv",
            "stage.0.bn",
            "stage.0.sum",
            "stage.1",
        ]
        names.get_by_text("stage.0.bn").click()
        assert "stage.0.conv stage.0.bn stage.0.sum" in page.locator("tr.chosen").inner_text()
        assert page.locator("li.chosen").count() >= 3
        assert page.locator("rect.chosen").first.bounding_box()["height"] > 5
        page.get_by_role("button", name="Fold all", exact=True).click()
        assert names.count() == 6
        assert page.title() == f"{ODD}: plan"
        assert page.locator("img").count() == 0
        assert events == [page.url]


def test_compare_passes_a_right_model(folder):
    np.save("x.npy", rows(2))
    assert "agree" in cli("compare", "dense.yaml", "x.npy").stdout
    report = json.loads(cli("compare", "colour.yaml", paint("a.png", "red"), "--json").stdout)
    assert report["first"] is None
    assert report["operators"][-1]["peak"] == pytest.approx((250 / 255 - 0.4) / 0.2)


def test_compare_names_the_first_operator_that_is_wrong(folder, monkeypatch):
    trace = Executable.trace
    monkeypatch.setattr(
        Executable, "trace", lambda *a: ((op, x * 1.001 if op.value == "act" else x) for op, x in trace(*a))
    )
    np.save("x.npy", rows(2))
    assert "(act), which drifts" in cli("compare", "dense.yaml", "x.npy", status=1).stdout
    cli("compare", "dense.yaml", "x.npy", "--tolerance", 0.01)


def test_compare_names_the_layer_that_needs_f32_and_its_advice_works(folder):
    np.save("x.npy", np.full((2, 3), 3e4))
    flags = "x.npy", "--dtype", "f16", "--no-fuse", "--weights", "dense.npz"
    for dtype, status in (("f16", 1), ("f32", 0)):
        save(
            "m.yaml",
            model(
                [
                    {"dense": {"name": "fc", "out": 2, "dtype": dtype}},
                    {"relu": {"dtype": dtype}},
                    {"relu": {"dtype": dtype}},
                ]
            ),
        )
        assert ("(fc), which overflows" in cli("compare", "m.yaml", *flags, status=status).stdout) == bool(status)


def test_compare_finds_where_a_file_departs_from_its_framework(folder):
    save(
        "m.yaml",
        model(
            [{"Head": {"name": "head"}}],
            blocks={"Head": {"layers": [{"dense": {"name": "fc", "out": 2}}, "relu", "identity"]}},
        ),
    )
    np.savez("w.npz", **{f"head.{name}": tensor for name, tensor in WEIGHTS.items()})
    x = rows(2)

    def compare(status, **tensors):
        np.savez("e.npz", **tensors)
        return cli("compare", "m.yaml", "--weights", "w.npz", "--expect", "e.npz", status=status).output

    right = {"x": x, "head.fc": dense(x), "head": np.maximum(dense(x), 0)}
    assert "no layer named other" in compare(0, **right, other=x)
    assert "(head.1), which drifts" in compare(1, **right | {"head": np.clip(dense(x), 0, 6)})
    assert "(head.fc), which drifts" in compare(1, **right | {"head.fc": x @ MATRIX.T})
    assert "has the shape [2, 2], but [2, 3] was expected" in compare(1, **right | {"head.fc": x})
    assert "does not hold the input" in compare(1, head=x)
    assert "holds no tensor" in compare(1, x=x)


def test_bench_accounts_for_every_operator(folder):
    report = json.loads(cli("bench", "dense.yaml", "--batch", 2, "--repeats", 3, "--json").stdout)
    assert [layer for operator in report["operators"] for layer in operator["layers"]] == ["fc", "act"]
    assert sum(operator["share"] for operator in report["operators"]) == pytest.approx(1)
    first = report["operators"][0]
    assert first["gflops"] * first["seconds"] * 1e9 == pytest.approx(2 * 2 * 3 * 2)
    assert "GFLOP/s" in cli("bench", "dense.yaml", "--batch", 2, "--repeats", 1).stdout


def test_devices_are_listed_with_the_default_marked(dense_net):
    listed = json.loads(cli("devices", "--json").stdout)
    assert [each["name"] for each in listed] == [device.name for device in pipeline.list_devices()]
    assert [each["index"] for each in listed if each["default"]] == [dense_net.device.index]
    assert dense_net.device.name in cli("devices").stdout
