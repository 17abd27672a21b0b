"""The gallery and a real TensorBoard server, in headless Chromium on loopback."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common import TimeoutException
from selenium.webdriver.support.wait import WebDriverWait
from support import QUIET, command, require, some_data

import wgan

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync"
)
ALL_TEXT = """
const text = node => node.nodeType === 3 ? node.data
    : ["STYLE", "SCRIPT"].includes(node.tagName) ? ""
    : [...(node.shadowRoot?.childNodes ?? []), ...node.childNodes].map(text).join(" ");
return text(document.body);
"""


@pytest.fixture(scope="module")
def browser():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(binary and driver, "chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def resize(browser, width, height):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


@pytest.mark.parametrize(
    ("kind", "figures"),
    [("points", 8), ("images", 8), ("table", 6), ("signals", 10), ("fields", 7)],
)
def test_the_gallery_is_whole_offline_and_fits_a_phone(browser, fit, kind, figures):
    data, options = some_data(kind, labelled=True)
    page = fit(data, *options, "log.pictures=2").gallery()
    resize(browser, 375, 1500)
    browser.get_log("performance")
    browser.get(page.as_uri())
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == figures and all(widths)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    messages = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [
        m["params"]["request"]["url"]
        for m in messages
        if m["method"] == "Network.requestWillBeSent"
    ]
    assert len(urls) > figures and all(url.startswith(("file:", "data:")) for url in urls)
    browser.save_screenshot("phone.png")


@contextlib.contextmanager
def tensorboard(logdir):
    words = [
        sys.executable,
        "-m",
        "tensorboard.main",
        f"--logdir={logdir}",
        "--host=127.0.0.1",
        "--port=0",
    ]
    with subprocess.Popen(
        [*words, "--load_fast=false"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(
                found[0] for line in server.stderr if (found := re.search(r"http://127\S+/", line))
            )
        finally:
            server.terminate()


def test_tensorboard_shows_a_sweep_with_a_resumed_job(browser):
    options = "train.steps=20", "checkpoint.every=10", "log.pictures=2", "evaluation.count=4"
    assert (
        command(
            "wgan.train", "-m", "run=s", "objective=emd,critic_drift", *QUIET, *options
        ).returncode
        == 0
    )
    job = "1-objective=critic_drift"
    max(Path("s", job, "checkpoints").glob("step-*")).unlink()
    wgan.fit(None, [f"run=s/{job}", "resume=true", "train.steps=30"])
    resize(browser, 1500, 1300)
    with tensorboard("s") as address:
        for tab, texts in {
            "custom_scalars": ["Is it learning?", "Is the solver healthy?", "Is memory flat?"],
            "timeseries": ["1_quality", "validation_score", "2_losses"],
            "hparams": ["critic_drift", "emd", "objective.cost", "objective.epsilon"],
            "images": ["samples"],
            "text": ["batch_size: 128"],
        }.items():

            def shown(browser, tab=tab, texts=texts):
                browser.get("about:blank")
                browser.get(f"{address}#{tab}")
                with contextlib.suppress(TimeoutException):
                    return WebDriverWait(browser, 10).until(
                        lambda b: all(t in b.execute_script(ALL_TEXT) for t in texts)
                    )

            found = any(shown(browser) for _ in range(4))
            browser.save_screenshot(f"{tab}.png")
            assert found, f"the {tab} tab lacks {texts}"
        query = f"data/plugin/scalars/scalars?run={job}/tensorboard&tag=loss/generator"
        with urllib.request.urlopen(address + query) as response:
            assert [step for _, step, _ in json.load(response)] == list(range(1, 31))
